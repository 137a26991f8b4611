"""Real clients in bubblewrap, against this test's own servers on 127.0.0.1. Names are resolved by a table."""

import socket
from shutil import which

import pytest

from overread.errors import InputError
from overread.sandbox import SandboxSettings, require_sandbox
from tests.conftest import absent
from tests.support.sites import TOKEN, certificate, site, without_proxies


@pytest.fixture(autouse=True)
def resolved(monkeypatch):
    """The names that were looked up."""
    if not which("curl") or not which("openssl"):
        absent("curl or openssl is not installed")
    without_proxies(monkeypatch)
    names = []

    def resolve(host):
        names.append(host.name)
        if host.name not in ("localhost", "127.0.0.1", "mirror.test", "a.files.test"):
            raise socket.gaierror("unknown name")
        return ["127.0.0.1"]

    monkeypatch.setattr("overread.sandbox.hosts.resolve", resolve)
    return names


def lines(sandbox, *commands):
    outcome = sandbox.run(["bash"], script="; echo\n".join(commands).encode(), seconds=120)
    return [line for line in outcome.stdout.splitlines() if line] or outcome.stderr


def test_pip_installs_and_a_token_opens_a_download_over_tls(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(keys := certificate(tmp_path)))
    monkeypatch.setenv("HUB_PASS", TOKEN)
    with site(keys) as index:
        host = f"localhost:{index.server_port}"
        sandbox = start(allow_hosts=[host], secrets=["HUB_PASS"])
        assert lines(
            sandbox,
            f"pip install -q --index-url https://{host}/simple tinylib 2>&1",
            "python -c 'import tinylib; print(tinylib.VALUE)'",
            f'curl -sS -H "Authorization: Bearer $HUB_PASS" https://{host}/weights',
            'grep -c PRIVATE "$SSL_CERT_FILE"; echo "offline=$HF_HUB_OFFLINE"',
        ) == ["42", "weights", "0", "offline="]
    assert sandbox.gateway.take() == {"hosts_reached": [host], "hosts_refused": [], "hosts_unreachable": []}


def test_no_way_leads_to_a_server_that_is_not_listed(start, resolved):
    with site() as allowed, site() as other:
        named = f"a.files.test:{other.server_port}"
        sandbox = start(allow_hosts=[allowed.host, f"*.files.test:{other.server_port}"])
        found = lines(
            sandbox,
            f"curl -s -H 'Host: {other.host}' http://{allowed.host}/",
            f"curl -s http://{other.host}/",
            f"curl -sL 'http://{allowed.host}/moved?http://{other.host}/'",
            f"curl -s -w '%{{http_connect}}' https://{other.host}/",
            f"curl -s --noproxy '*' http://{other.host}/; echo $?",
            f"curl -s http://{named}/",
            "curl -s -o /dev/null -w '%{http_code}' http://unlisted.test/",
        )
    listing = f"It allows only these hosts: *.files.test:{other.server_port}, {allowed.host}."
    refusal = f"The sandbox refused {other.host}. {listing}"
    private = f"The sandbox refused {named}, whose address is not public. {listing}"
    assert found == ["page", refusal, refusal, "403", "7", private, "403"]
    assert other.connections == 0
    assert allowed.requests[0][1]["Host"] == allowed.host
    assert "unlisted.test" not in resolved
    assert sandbox.gateway.take()["hosts_refused"] == [other.host, named, "unlisted.test:80"]
    assert not any(sandbox.gateway.take().values())


@pytest.mark.parametrize("name", ["127.0.0.1", "mirror.test"])
def test_the_sandboxs_own_ports_work_beside_an_allowed_host(start, name):
    with site() as allowed:
        sandbox = start(allow_hosts=[host := f"{name}:{allowed.server_port}"])
        assert lines(
            sandbox,
            "echo own > file; python -S -m http.server -b 127.0.0.1 8000 >log 2>&1 & true",
            "until [ -s log ]; do sleep .02; done",
            "curl -s http://127.0.0.1:8000/file http://localhost:8000/file",
            f"head -c 3000000 /dev/zero > large; curl -s --data-binary @large http://{host}/",
            f"curl -s -X POST -T - http://{host}/ < large",
        ) == ["own", "own", "3000000", "3000000"]
    assert sandbox.gateway.take() == {"hosts_reached": [host], "hosts_refused": [], "hosts_unreachable": []}


def test_the_machines_own_proxy_is_used_and_gets_only_allowed_requests(start, monkeypatch):
    two = "GET http://outside.test/ HTTP/1.1\\r\\n\\r\\nGET http://unlisted.test/ HTTP/1.1\\r\\n\\r\\n"
    with site() as outer, site() as near:
        for name in ("HTTPS_PROXY", "http_proxy"):
            monkeypatch.setenv(name, f"http://Aladdin:open%20sesame@{outer.host}")
        monkeypatch.setenv("NO_PROXY", "mirror.test")
        sandbox = start(allow_hosts=["outside.test", "barred.test", mirror := f"mirror.test:{near.server_port}"])
        found = lines(
            sandbox,
            "curl -s --proxytunnel http://outside.test/through",
            "curl -s -w '%{http_connect}' https://barred.test/",
            f"curl -s http://{mirror}/",
            f"exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{two}' >&3; head -c 12 <&3",
            "env | grep -c Aladdin",
        )
    assert found == ["page", "502", "page", "HTTP/1.1 200", "0"]
    login = "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # the example of RFC 7617
    assert [(line, headers.get("Proxy-Authorization")) for line, headers in outer.requests] == [
        ("CONNECT outside.test:80 HTTP/1.1", login),
        ("GET /through HTTP/1.1", None),
        ("CONNECT barred.test:443 HTTP/1.1", login),
        ("GET http://outside.test/ HTTP/1.1", login),
    ]
    assert sandbox.gateway.take()["hosts_unreachable"] == ["barred.test:443"]


def test_a_proxy_of_another_kind_is_refused_without_showing_its_login(bubblewrap, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:hidden@proxy.test")
    with pytest.raises(InputError, match="cannot use the proxy in HTTPS_PROXY") as caught:
        require_sandbox(SandboxSettings(allow_hosts=["outside.test"]))
    assert "hidden" not in str(caught.value)
