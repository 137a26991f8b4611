"""An HTTP client for OpenAI-compatible servers that send a call's arguments as an object instead of a string."""

import json
from typing import Any

from openai import DefaultAsyncHttpxClient

from overread.agents.stand_ins import filled


class LenientClient(DefaultAsyncHttpxClient):
    def build_request(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(options.get("content"), bytes):
            options["content"] = filled(options["content"])
        return super().build_request(*arguments, **options)

    async def send(self, request: Any, **options: Any) -> Any:
        response = await super().send(request, **options)
        if options.get("stream") or not response.is_success or b'"tool_calls"' not in response.content:
            return response
        try:
            body = response.json()
            functions = [
                call["function"] for choice in body["choices"] for call in choice["message"].get("tool_calls") or ()
            ]
            odd = [function for function in functions if not isinstance(function["arguments"], str)]
        except (ValueError, KeyError, TypeError, AttributeError):
            return response
        for function in odd:
            function["arguments"] = json.dumps(function["arguments"] or {})
        return type(response)(response.status_code, json=body, request=request) if odd else response
