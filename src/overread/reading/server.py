"""The HTTP server behind the reading page. It answers only to this machine's names, and only with the token."""

import hmac
import json
import logging
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote

from pydantic import ValidationError

from overread.core.loopback import LOOPBACK, bears_token, run_until
from overread.reading.case import RequestRefused
from overread.reading.session import CallRequest, EntriesRequest, ReaderSession

log = logging.getLogger(__name__)

MOST_BODY_BYTES = 1 << 20
_PAGE = Path(__file__).with_name("page")
# Any port is allowed, since an SSH tunnel may end on another one than the server's.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_JSON = "application/json"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_ACTIONS: dict[str, Callable[[ReaderSession, bytes], dict[str, object]]] = {
    "/api/call": lambda session, body: session.call(_parsed(CallRequest, body)),
    "/api/draft": lambda session, body: session.draft(_parsed(EntriesRequest, body)),
    "/api/answer": lambda session, body: session.answer(_parsed(EntriesRequest, body)),
}


def link(listener: socket.socket, token: str) -> str:
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={quote(token, safe='')}"


def serve_page(session: ReaderSession, listener: socket.socket, token: str, stop: threading.Event) -> None:
    """Serve until `stop` is set."""
    server = _PageServer(session, listener, token)
    try:
        run_until(stop, lambda: server.serve_forever(0.05))
    finally:
        server.shutdown()
        server.hang_up()


@cache
def _static_files() -> dict[str, Path]:
    """The scripts and styles, by address. They are the same for every benchmark, and so need no token."""
    files = {f"/{path.relative_to(_PAGE).as_posix()}": path for path in _PAGE.rglob("*") if path.suffix in _TYPES}
    return {**files, "/colours.css": _PAGE.parents[1] / "core" / "colours.css"}


def _parsed(kind: Any, body: bytes) -> Any:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise RequestRefused(400, "request") from error


class _PageServer(ThreadingHTTPServer):
    def __init__(self, session: ReaderSession, listener: socket.socket, token: str) -> None:
        super().__init__(listener.getsockname(), _PageHandler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.session, self.token = listener, session, token
        self.connections: set[socket.socket] = set()

    def hang_up(self) -> None:
        """Stop reading from open connections, so that a page turns to the next server on this port."""
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)


class _PageHandler(BaseHTTPRequestHandler):
    server: _PageServer
    protocol_version = "HTTP/1.1"
    # Otherwise the body would wait some 40 ms for the acknowledgement of the headers.
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):  # A browser hangs up whenever its page is left.
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        self._unread_body = self.command == "POST" or self.headers.get("Content-Length", "0") != "0"
        path, _, query = self.path.partition("?")
        try:
            self._require_own_origin()
            status, (kind, body) = 200, self._content(path, query)
        except RequestRefused as refusal:
            status, (kind, body) = refusal.status, _error(refusal, path)
        except Exception as error:  # noqa: BLE001  (its message may hold a path, so it must not reach the browser)
            log.warning("The page's request failed: %s: %s", type(error).__name__, error)
            status, (kind, body) = 500, _error(RequestRefused(500, "failed"), path)
        self._send(status, kind, body)

    do_POST = do_GET

    def _require_own_origin(self) -> None:
        """Refuse other sites' pages, including those whose name has been pointed at this machine."""
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        # A page without a referrer may send "null" as its origin, and the browser then says whether it is this one.
        own = origin in (None, f"http://{host}") or (origin, self.headers["Sec-Fetch-Site"]) == ("null", "same-origin")
        if not own or not _OWN_HOST.fullmatch(host):
            raise RequestRefused(403, "host")

    def _content(self, path: str, query: str) -> tuple[str, bytes]:
        server, getting = self.server, self.command == "GET"
        if getting and (file := _static_files().get(path)):
            return _TYPES[file.suffix], file.read_bytes()
        if getting and path == "/":
            if not hmac.compare_digest(parse_qs(query).get("token", [""])[0].encode(), server.token.encode()):
                raise RequestRefused(401, "token")
            return "text/html", (_PAGE / "index.html").read_bytes()
        if not path.startswith("/api/"):
            raise RequestRefused(404, "unknown")
        if not bears_token(self.headers.get("Authorization", "").encode(errors="replace"), server.token):
            raise RequestRefused(401, "token")
        if getting and path == "/api/state":
            return _JSON, json.dumps(server.session.state()).encode()
        if getting or path not in _ACTIONS:
            raise RequestRefused(404, "unknown")
        return _JSON, json.dumps(_ACTIONS[path](server.session, self._body())).encode()

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise RequestRefused(411, "request")
        if int(length) > MOST_BODY_BYTES:
            raise RequestRefused(413, "large")
        self._unread_body = False
        return self.rfile.read(int(length))

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if self._unread_body:  # It would be taken for the next request.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def end_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        super().end_headers()

    def version_string(self) -> str:
        return "Overread"

    def log_message(self, format: str, *args: Any) -> None:
        """Log no requests, since the page's address holds the token."""


def _error(refusal: RequestRefused, path: str) -> tuple[str, bytes]:
    """A refusal as JSON for the page's scripts, and as plain text for a person who opened a wrong link."""
    if path.startswith("/api/"):
        return _JSON, json.dumps({"error": str(refusal)}).encode()
    return "text/plain", str(refusal).encode()
