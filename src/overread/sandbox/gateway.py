"""The HTTP proxy on the host's side through which code reaches the allowed hosts, and no others."""

import base64
import os
import re
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined,unused-ignore]

from overread.errors import InputError
from overread.sandbox.hosts import AllowList, Host
from overread.sandbox.http_messages import Head
from overread.sandbox.ports import Inward, Port
from overread.sandbox.relay import copy_stream, join_streams

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
BYPASS_VARIABLES = ("NO_PROXY", "no_proxy")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_TUNNEL = re.compile(r"CONNECT (?P<host>[!-~]+:[0-9]+) HTTP/1\.[01]")
_PLAIN = re.compile(
    r"(?P<method>GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (?i:http)://(?P<host>[^/?#\s]+)(?P<path>[/?][!-~\x80-\xff]*)?"
    r" (?P<version>HTTP/1\.[01])"
)
_CONNECT_SECONDS = 30
_MOST_CONNECTIONS, _MOST_RECORDED = 128, 50


class _Declined(Exception):
    """The request gets this status and this sentence from the proxy itself."""

    def __init__(self, status: int, sentence: str) -> None:
        body = f"{sentence}\n".encode("ascii", "replace")
        fields = (("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close"))
        # Of a refused tunnel, clients show the first line at most.
        self.response = bytes(Head(f"HTTP/1.1 {status} {body.decode().strip()}", fields)) + body


@dataclass(frozen=True)
class _OuterProxy:
    """The proxy that this machine itself must use. Its login never enters the sandbox."""

    address: tuple[str, int]
    login: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, scheme: str, text: str) -> "_OuterProxy":
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            if url.scheme == "http" and url.hostname:
                login = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
                fields = (("Proxy-Authorization", f"Basic {login}"),) if url.username else ()
                return cls((url.hostname, url.port or 80), fields)
        cause = f"--allow-host cannot use the proxy in {scheme.upper()}_PROXY"
        raise InputError(cause, fix="Write it as http://[USER:PASSWORD@]HOST:PORT, or unset it.")


class Gateway:
    """Decides where each connection may go, and records what became of it."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self.allowed = AllowList(hosts)
        self._listed = ", ".join(hosts)
        self._proxies = getproxies_environment()
        self._outer = {s: _OuterProxy.parse(s, url) for s, url in self._proxies.items() if s in ("http", "https")}
        self._seen: dict[str, set[str]] = {"hosts_reached": set(), "hosts_refused": set(), "hosts_unreachable": set()}
        self._lock = threading.Lock()

    def take(self) -> dict[str, list[str]]:
        """The hosts that were reached, refused and unreachable since the last call, as a step's facts."""
        with self._lock:
            seen, self._seen = self._seen, {kind: set() for kind in self._seen}
        return {kind: sorted(hosts) for kind, hosts in seen.items()}

    @property
    def description(self) -> str:
        """The list, as a clause of an agent's brief."""
        return f"Only these hosts can be reached, through the proxy in HTTPS_PROXY and HTTP_PROXY: {self._listed}"

    def refusal(self, hosts: str) -> str:
        return f"The sandbox refused {hosts}. It allows only these hosts: {self._listed}."

    @contextmanager
    def serving(self, port: Port, inward: Inward | None) -> Iterator[dict[str, str]]:
        """Serve one command, which needs the variables that this gives. All its connections end with the block.

        Clients cannot be told to bypass a proxy for some ports of a host only. So where the host's loopback is on the
        list, all loopback requests come here, and those that are not on the list go back inside through `inward`.
        """
        server = _ProxyServer(port.listener, lambda host, scheme: self._open(host, scheme, inward))
        try:
            bypassed = "" if inward else "localhost,127.0.0.1,::1,0.0.0.0"
            yield dict.fromkeys(PROXY_VARIABLES, port.url) | dict.fromkeys(BYPASS_VARIABLES, bypassed)
        finally:
            server.close()

    def _open(self, host: Host, scheme: str, inward: Inward | None) -> tuple[socket.socket, _OuterProxy | None]:
        """A connection for `host`, and the outer proxy if it leads to one."""
        if not self.allowed.allows(host):
            if inward and host.port and (host.is_loopback or host.name == "0.0.0.0") and (own := inward(host.port)):
                return own, None
            self._note("hosts_refused", host)
            raise _Declined(403, self.refusal(str(host)))
        direct = host.is_loopback or proxy_bypass_environment(str(host), self._proxies)
        outer = None if direct else self._outer.get(scheme)
        try:
            places = self._places(host, outer)
            server = _connect(places)
            if outer and scheme == "https":
                _ask_for_tunnel(server, host, outer)
        except OSError as error:
            self._note("hosts_unreachable", host)
            raise _Declined(502, f"{host} is allowed, but cannot be reached: {error}.") from error
        self._note("hosts_reached", host)
        return server, outer

    def _places(self, host: Host, outer: _OuterProxy | None) -> list[tuple[str, int]]:
        try:
            addresses = self.allowed.usable_addresses(host)
        except OSError:
            if outer:  # Behind a proxy, a machine often cannot resolve outside names.
                return [outer.address]
            raise
        if not addresses:
            self._note("hosts_refused", host)
            raise _Declined(403, self.refusal(f"{host}, whose address is not public"))
        return [outer.address] if outer else [(address, host.port or 0) for address in addresses]

    def _note(self, kind: str, host: Host) -> None:
        with self._lock:
            if len(self._seen[kind]) < _MOST_RECORDED:
                self._seen[kind].add(str(host))


def _connect(places: Sequence[tuple[str, int]]) -> socket.socket:
    for place in places[:-1]:
        with suppress(OSError):
            return socket.create_connection(place, _CONNECT_SECONDS / len(places))
    return socket.create_connection(places[-1], _CONNECT_SECONDS)


def _ask_for_tunnel(server: socket.socket, host: Host, outer: _OuterProxy) -> None:
    try:
        server.sendall(bytes(Head(f"CONNECT {host} HTTP/1.1", (("Host", str(host)), *outer.login))))
        if (status := Head.read(server).status) // 100 != 2:
            raise ValueError(f"status {status}")
    except (OSError, ValueError) as error:
        server.close()
        raise OSError(f"this machine's own proxy made no tunnel ({error})") from error


class _ProxyServer:
    """Answers each connection to `listener` in a thread: one tunnel, or one plain request."""

    def __init__(
        self, listener: socket.socket, open_host: Callable[[Host, str], tuple[socket.socket, _OuterProxy | None]]
    ) -> None:
        self._open_host = open_host
        self._sockets: set[socket.socket] = set()
        self._slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)
        self._closed = False
        self._stop, self._stopper = socket.socketpair()
        self._accepting = threading.Thread(target=self._accept, args=[listener], daemon=True)
        self._accepting.start()

    def close(self) -> None:
        self._closed = True
        self._stopper.close()
        self._accepting.join()
        self._stop.close()
        for each in self._sockets.copy():
            _hang_up(each)

    def _accept(self, listener: socket.socket) -> None:
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        poller.register(self._stop, select.POLLIN)
        listener.setblocking(False)
        while poller.poll() and not self._closed:
            if self._slots.acquire(timeout=0.05):  # Further connections wait their turn.
                try:
                    threading.Thread(target=self._answer, args=[listener.accept()[0]], daemon=True).start()
                except (OSError, RuntimeError):
                    self._slots.release()

    @contextmanager
    def _holding(self, peer: socket.socket) -> Iterator[socket.socket]:
        self._sockets.add(peer)
        try:
            if self._closed:
                raise OSError("the command has ended")
            peer.setblocking(True)
            yield peer
        finally:
            self._sockets.discard(peer)
            _hang_up(peer)
            peer.close()

    def _answer(self, client: socket.socket) -> None:
        with ExitStack() as stack, suppress(OSError, RuntimeError):
            stack.callback(self._slots.release)
            stack.enter_context(self._holding(client))
            try:
                self._pass_on(client)
            except ValueError as error:
                client.sendall(_Declined(400, f"The sandbox's proxy cannot pass this on: {error}.").response)
            except _Declined as declined:
                client.sendall(declined.response)

    def _pass_on(self, client: socket.socket) -> None:
        request = Head.read(client)
        if tunnel := _TUNNEL.fullmatch(request.line):
            with self._holding(self._open_host(Host.parse(tunnel["host"]), "https")[0]) as server:
                client.sendall(bytes(Head("HTTP/1.1 200 Connection established")))
                join_streams(client, server)
        elif plain := _PLAIN.fullmatch(request.line):
            host, body = Host.parse(plain["host"]), request.body(client)
            server, outer = self._open_host(Host(host.name, host.port or 80), "http")
            path = "/" + (plain["path"] or "").removeprefix("/")
            line = f"{plain['method']} {f'http://{host}' if outer else ''}{path} {plain['version']}"
            with self._holding(server):
                server.sendall(bytes(request.passed_on(line, ("Host", str(host)), *(outer.login if outer else ()))))
                threading.Thread(target=_send_body, args=[body, server], daemon=True).start()
                _return_response(server, client)
        else:
            raise ValueError("it takes CONNECT HOST:PORT, and requests for http:// addresses")


def _send_body(body: Iterator[bytes], server: socket.socket) -> None:
    """This runs beside the response, since a server may answer before the body has come."""
    try:
        for block in body:
            server.sendall(block)
    except ValueError:
        _hang_up(server)
    except OSError:
        return


def _return_response(server: socket.socket, client: socket.socket) -> None:
    try:
        while (response := Head.read(server)).status < 200:
            client.sendall(bytes(response))
    except ValueError as error:
        raise _Declined(502, "The host gave no HTTP response.") from error
    client.sendall(bytes(response.passed_on(response.line)))
    copy_stream(server, client)


def _hang_up(peer: socket.socket) -> None:
    """Unlike closing, this wakes the threads that wait on the socket."""
    with suppress(OSError):
        peer.shutdown(socket.SHUT_RDWR)


def share_certificates(file: Path, inside: str) -> dict[str, str]:
    """Copy the authorities that this machine's variables name to `file`, and give the variables that name it inside.

    A site's proxy or mirror often has its own. Private keys in the same files are left behind.
    """
    named = [path for name in _CERTIFICATE_VARIABLES if (path := os.environ.get(name))]
    found: dict[bytes, None] = {}
    for path in dict.fromkeys([*named, ssl.get_default_verify_paths().openssl_cafile] if named else []):
        with suppress(OSError):
            found |= dict.fromkeys(_CERTIFICATE.findall(Path(path).read_bytes()))
    if not found:
        return {}
    file.write_bytes(b"\n".join([*found, b""]))
    return dict.fromkeys(_CERTIFICATE_VARIABLES, inside)
