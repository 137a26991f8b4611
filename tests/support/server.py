"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from overread import ModelSettings

KEY = "sk-test-0123456789abcdef"
MODEL = "openai-api/loopback/scripted"


@dataclass
class Says:
    text: str | None = ""
    finish: str = "stop"
    calls: list = field(default_factory=list)
    extra: dict = field(default_factory=dict)
    tokens: tuple[int, int] = (100, 10)


@dataclass
class Fails:
    status: int
    message: str = "scripted failure"
    code: str | None = None


class Request:
    def __init__(self, body):
        self.body = body
        self.messages = body.get("messages", [])
        contents = [message.get("content") or "" for message in self.messages]
        parts = [p for c in contents for p in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]
        self.text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        self.images = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        self.turn = 1 + sum(message["role"] == "assistant" for message in self.messages)


class Server(ThreadingHTTPServer):
    """Set `script` to a function from a `Request` to text, `Says` or `Fails`. A pair is a raw status and body."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = lambda request: "yes"
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def model(self, **settings):
        return ModelSettings(**{"name": MODEL, "base_url": self.url, **settings})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.requests.append(request)
        said = self.server.script(request)
        said = Says(said) if isinstance(said, str) else said
        if isinstance(said, tuple):
            self._send(*said)
            return
        if isinstance(said, Fails):
            self._send(said.status, {"error": {"message": said.message, "code": said.code}})
            return
        message = {"role": "assistant", "content": said.text, **said.extra}
        if said.calls:
            message["tool_calls"] = [
                {
                    "id": f"call{request.turn}-{n}",
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                }
                for n, (name, arguments) in enumerate(said.calls)
            ]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if said.calls else said.finish}
        read, written = said.tokens
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        body = {"id": "1", "object": "chat.completion", "created": 0, "model": "scripted"}
        self._send(200, body | {"choices": [choice], "usage": usage})

    def _send(self, status, body):
        content = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            # The OpenAI client would otherwise retry on its own, and hide what Overread does.
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
