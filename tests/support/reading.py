"""Serving a benchmark to a scripted reader, or to a browser, from a thread."""

import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import overread


class ScriptedReader:
    """Speaks the page's protocol. `url` is for a browser, and `results` are there once the server has stopped."""

    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.port, [self.token] = parts.port, parse_qs(parts.query)["token"]
        self.connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        self.received = []  # Every response, with its headers.
        self.case = self.results = None

    def request(self, path, body=None, **headers):
        """The status and the content of a response. A header that is given as None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        sent = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
        self.connection.request("GET" if body is None else "POST", path, content, sent)
        response = self.connection.getresponse()
        self.headers, text = response.headers, response.read().decode()
        self.received.append(f"{response.headers}{text}")
        return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text

    def _ok(self, path, body=None):
        status, content = self.request(path, body)
        assert status == 200, content
        return content

    def state(self):
        state = self._ok("/api/state")
        self.case = state["case"]
        return state

    def call(self, tool="show", **arguments):
        return self._ok("/api/call", {"ticket": self.case["ticket"], "tool": tool, "arguments": arguments})

    def report(self, seconds=0, **entries):
        """The body of a draft or an answer for the case that was last fetched."""
        case = self.case
        return {"ticket": case["ticket"], "revision": case["revision"], "entries": entries, "seconds": seconds}

    def draft(self, seconds=0, **entries):
        self.case["revision"] = self._ok("/api/draft", self.report(seconds, **entries))["revision"]

    def answer(self, choice=None, seconds=0, **entries):
        """Answer the first question with `choice`, fetch the next case, and return the feedback."""
        if choice is not None:
            entries["answers"] = {self.case["form"]["questions"][0]["key"]: choice}
        feedback = self._ok("/api/answer", self.report(seconds, **entries))["feedback"]
        self.state()
        return feedback

    def answer_anyhow(self, **entries):
        """Answer with each question's first option, and with any box."""
        form = self.case["form"]
        answers = {q["key"]: q["options"][0]["value"] if q["options"] else "text" for q in form["questions"]}
        box = {"box": [0.1, 0.1, 0.5, 0.5]} if (form["evidence"] or {}).get("kind") == "box" else {}
        return self.answer(**{"answers": answers, **box, **entries})


@contextmanager
def reading(bench, out, reader="Reader 1", *, practice=False, **arguments):
    """Serve `bench`, and give a reader at its first case. Without `practice`, the practice case is answered first."""
    url, stop = Future(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(overread.read, bench, reader=reader, out=out, on_url=url.set_result, stop=stop, **arguments)
        wait([url, read], return_when="FIRST_COMPLETED")
        scripted = ScriptedReader(url.result() if url.done() else read.result())
        try:
            if scripted.state()["stage"] == "practice" and not practice:
                scripted.answer_anyhow()
            yield scripted
        finally:
            scripted.connection.close()
            stop.set()
        scripted.results = read.result()
