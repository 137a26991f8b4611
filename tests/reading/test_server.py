"""Whom the reading page's server answers."""

import pytest

from overread.reading.server import MOST_BODY_BYTES
from tests.support.benchmarks import yes_no_benchmark
from tests.support.reading import reading


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with reading(yes_no_benchmark(folder, 1), folder / "run") as scripted:
        yield scripted


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 401),
        ("/?token=%C3%A9", {}, 401),
        ("/api/state", {"Authorization": None}, 401),
        ("/api/state", {"Authorization": "Bearer é"}, 401),
        ("/api/state", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # A tunnel.
        ("/api/state", {"Host": "localhost.example"}, 403),
        ("/api/state", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/state", {"Origin": "null"}, 403),
        ("/api/state", {"Origin": "null", "Sec_Fetch_Site": "same-origin"}, 200),
        ("/stage.js", {"Authorization": None}, 200),
        ("/../texts.toml", {}, 404),
        ("/api/answer", {}, 404),
    ],
)
def test_only_the_link_on_this_machine_gets_data(reader, path, headers, status):
    assert reader.request(path, **headers)[0] == status
    sent = [reader.headers[name] for name in ("Cache-Control", "Referrer-Policy", "X-Content-Type-Options")]
    assert sent == ["no-store", "no-referrer", "nosniff"]
    assert reader.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_the_link_opens_the_page(reader):
    status, page = reader.request(f"/?token={reader.token}", Authorization=None)
    assert status == 200 and "<script" in page


def test_a_bad_body_is_refused_and_a_good_connection_is_kept(reader):
    assert reader.request("/api/draft", b"", Content_Length=str(MOST_BODY_BYTES + 1))[0] == 413
    assert reader.request("/api/draft", b"", Content_Length="-1")[0] == 411
    assert reader.request("/api/draft", b"{")[0] == 400
    connection = reader.connection.sock
    for body in (reader.report(seconds=-1), reader.report(seconds=float("nan")), reader.report(confidence=6), []):
        assert reader.request("/api/draft", body)[0] == 400
    assert reader.state()["done"] == 0 and reader.connection.sock is connection is not None
