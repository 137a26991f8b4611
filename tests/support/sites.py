"""Small web servers on 127.0.0.1, for code in a sandbox to reach or to be kept from."""

import io
import os
import ssl
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_Zq8+Lm/3xT0ken~Value?9"
WHEEL = "tinylib-1.0-py3-none-any.whl"


def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def certificate(folder):
    """A file with a new key and its certificate for localhost and 127.0.0.1."""
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -keyout key -out own"
    names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run(["openssl", *words.split(), *names], cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key").read_text() + (folder / "own").read_text())
    return folder / "both.pem"


def _wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("tinylib.py", "VALUE = 42\n")
        archive.writestr("tinylib-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tinylib\nVersion: 1.0\n")
        archive.writestr(
            "tinylib-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("tinylib-1.0.dist-info/RECORD", "")
    return content.getvalue()


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.server.connections += 1
        super().setup()

    def do_GET(self):
        self.server.requests.append((self.requestline, dict(self.headers)))
        if self.path.startswith("/simple"):
            self._send(200, f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), {"Content-Type": "text/html"})
        elif self.path.endswith(WHEEL):
            self._send(200, _wheel())
        elif self.path.startswith("/moved?"):
            self._send(302, b"", {"Location": self.path.partition("?")[2]})
        elif "weights" in self.path:
            known = self.headers["Authorization"] == f"Bearer {TOKEN}"
            self._send(200 if known else 401, b"weights" if known else b"", {"ETag": "e1", "X-Repo-Commit": "a" * 40})
        else:
            self._send(200, b"page")

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        if "Content-Length" in self.headers:
            size = len(self.rfile.read(int(self.headers["Content-Length"])))
        else:
            size = 0
            while length := len(self.rfile.read(int(self.rfile.readline(), 16) + 2)) - 2:
                size += length
        self._send(200, b"%d" % size)

    def do_CONNECT(self):
        """As a site's proxy, it answers what comes through the tunnel itself."""
        self.server.requests.append((self.requestline, dict(self.headers)))
        self._send(403 if "barred" in self.path else 200, b"")

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def log_message(self, *_):
        pass


@contextmanager
def site(keys=None):
    """Serves a package index, a download that needs TOKEN, a redirect and a page. With `keys`, it speaks TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as server:
        server.connections, server.requests, server.host = 0, [], f"127.0.0.1:{server.server_port}"
        if keys:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(keys)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
