"""Google's results, through Serper."""

import json
import os
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from pydantic import BaseModel, Field

from overread.errors import Unavailable
from overread.suites.tools.toolbox.hits import Hit

KEY_NAME = "SERPER_API_KEY"
ENDPOINT = "https://google.serper.dev/search"
_SECONDS = 30
_MAX_BYTES = 4 << 20
# Serper reports an account without credits as a bad request.
_ADVICE = {400: "; has the account any credits left?"} | dict.fromkeys((401, 403), f"; check {KEY_NAME}")


class _Entry(BaseModel):
    title: str = ""
    answer: str = ""
    snippet: str = ""
    description: str = ""


class _Page(BaseModel):
    answer_box: _Entry | None = Field(default=None, alias="answerBox")
    knowledge_graph: _Entry | None = Field(default=None, alias="knowledgeGraph")
    organic: list[_Entry]


def serper_key() -> str:
    return os.environ.get(KEY_NAME, "").strip()


def search_web(query: str, k: int) -> list[Hit]:
    request = Request(ENDPOINT, json.dumps({"q": query}).encode(), {"Content-Type": "application/json"})
    request.add_unredirected_header("X-API-KEY", serper_key())
    # An error's own text can hold the key, so only its status or kind is passed on.
    try:
        with urlopen(request, timeout=_SECONDS) as response:
            page = _Page.model_validate_json(response.read(_MAX_BYTES))
    except HTTPError as error:
        error.close()
        advice = _ADVICE.get(error.code, "")
        raise Unavailable("tool_search", f"Serper answered with status {error.code}{advice}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable("tool_search", f"Serper gave no usable answer ({type(error).__name__})") from None
    entries = filter(None, [page.answer_box, page.knowledge_graph, *page.organic])
    hits = [Hit(entry.title, entry.answer or entry.snippet or entry.description) for entry in entries]
    return [hit for hit in hits if hit.snippet][:k]
