import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from overread import Unavailable
from overread.core.services import Services
from overread.suites.tools import search as serper
from overread.suites.tools.options import ToolboxOptions
from overread.suites.tools.toolbox import ARGUMENTS, Toolbox

KEY = "serper-test-0123456789"


def searcher(folder, documents=None, open_model=lambda settings: None):
    tools = Toolbox(ToolboxOptions(documents=documents and str(documents)), Services(folder / "cache", open_model))
    return lambda query, **more: tools.run("GoogleSearch", ARGUMENTS["GoogleSearch"](query=query, **more), None)


def test_each_kind_of_document_gives_titled_passages_that_a_replay_finds(tmp_path, caplog):
    (documents := tmp_path / "documents").mkdir()
    for name, text in {
        "liver_notes.txt": "Cirrhosis scars it.",
        "a.md": "# Lung\nIt breathes.\n## Pleura\nEffusion collects here.",
        "b.html": "<title>Site</title><script>hidden()</script><h1>Kidney</h1><p>A <b>cy</b>st</p><p>is benign.</p>",
        "c.xml": "<all><one><q>What is gout?</q><a>Urate in joints.</a></one></all>",
        "entity.xml": '<!DOCTYPE a [<!ENTITY e "hidden">]><a>&e;</a>',
        "cut.xml": "<a>hidden",
    }.items():
        (documents / name).write_text(text)
    search = searcher(tmp_path, documents)
    assert search("cirrhosis") == "1 - liver notes: Cirrhosis scars it."
    assert search("the effusion") == "1 - Pleura: Effusion collects here."
    assert search("CYST") == "1 - Kidney: A cyst is benign."
    assert search("urate", k=10**30) == "1 - What is gout?: Urate in joints."
    assert search("hidden") == search("?") == "No result was found."
    assert "cut.xml, entity.xml" in caplog.text
    shutil.rmtree(documents)
    assert searcher(tmp_path, documents, None)("cirrhosis") == search("cirrhosis")


def test_medquad_answers_under_its_questions(tmp_path, data):
    found = searcher(tmp_path, data / "medquad")("treatments for hydrocephalus")
    assert " - What are the treatments for Hydrocephalus ?: Hydrocephalus is most often treated" in found
    assert "\n\n2 - " in found
    assert 1300 < len(found) < 1510


@pytest.fixture
def mock_serper(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.seen.append(
                (self.headers["X-API-KEY"], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(mock.status)
            self.end_headers()
            self.wfile.write(json.dumps(mock.page).encode())

        def log_message(self, *_):
            pass

    mock = HTTPServer(("127.0.0.1", 0), Handler)
    mock.seen, mock.status = [], 200
    monkeypatch.setenv("SERPER_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(serper, "ENDPOINT", f"http://127.0.0.1:{mock.server_port}/search")
    threading.Thread(target=mock.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    yield mock
    mock.shutdown()
    mock.server_close()


def test_serper_is_asked_once_and_its_key_is_not_stored(tmp_path, mock_serper):
    organic = [{"title": "No snippet"}, {"title": "B", "snippet": "b\nb", "link": "x"}, {"title": "C", "snippet": "c"}]
    mock_serper.page = {"answerBox": {"title": "A", "answer": "a"}, "organic": organic}
    assert searcher(tmp_path)("gout", k=2) == searcher(tmp_path)("gout", k=2) == "1 - A: a\n\n2 - B: b b"
    assert mock_serper.seen == [(KEY, {"q": "gout"})]
    assert not any(KEY in path.read_text() for path in (tmp_path / "cache").iterdir())


def test_spent_credits_are_named_as_a_likely_cause(tmp_path, mock_serper):
    mock_serper.status, mock_serper.page = 400, {"message": "Not enough credits", "statusCode": 400}
    with pytest.raises(Unavailable, match="credits"):
        searcher(tmp_path)("gout")


@pytest.mark.parametrize("status", [200, 403, 500])
def test_a_failure_of_serper_is_the_tools_and_hides_the_key(tmp_path, mock_serper, status):
    mock_serper.status, mock_serper.page = status, {"message": f"bad key {KEY}"}
    with pytest.raises(Unavailable, match="tool_search") as caught:
        searcher(tmp_path)("gout")
    assert KEY not in str(caught.value)
