"""The list of hosts that code may reach: how a host is written, which names match, and which addresses may be used."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

_DEFAULT_PORTS = (80, 443)
_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>[0-9A-Fa-f:.]+)\]|(?P<name>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
# The last label starts with a letter, since a resolver would read 127.1 or 0x7f000001 as an address.
_NAME = re.compile(r"([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")
_LONGEST_NAME = 253
_PUBLIC_IPV6, _TRANSLATED_IPV4 = IPv6Network("2000::/3"), IPv6Network("64:ff9b::/96")


@dataclass(frozen=True)
class Host:
    """A name in lower-case ASCII, or an address in its shortest form. In the list, a name may start with `*.`."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Read `HOST[:PORT]`, or raise ValueError."""
        parts = _HOST_AND_PORT.fullmatch(text)
        if not parts or (parts["port"] and not 0 < int(parts["port"]) < 1 << 16):
            raise ValueError("it is not HOST[:PORT]")
        port = int(parts["port"]) if parts["port"] else None
        if address := _address(parts["address"] or parts["name"]):
            return cls(str(address), port)
        name = (parts["name"] or "").encode("idna").decode().lower().removesuffix(".")
        if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
            raise ValueError("it is not a host's name")
        return cls(name, port)

    @classmethod
    def parse_listed(cls, text: str) -> "Host":
        """Read an entry of the list, or raise ValueError with advice."""
        with suppress(ValueError):
            host = cls.parse(text.removeprefix("*."))
            if not text.startswith("*."):
                return host
            if not _address(host.name):
                return cls(f"*.{host.name}", host.port)
        shown = text.rpartition("@")[2]  # A URL may hold a password.
        examples = "example.org, *.example.org, 10.0.0.5:8080 or [::1]:8080"
        raise ValueError(f'"{shown}" is not HOST[:PORT]. Leave out any scheme, login and path, as in {examples}')

    def __str__(self) -> str:
        return (f"[{self.name}]" if ":" in self.name else self.name) + (f":{self.port}" if self.port else "")

    @property
    def is_loopback(self) -> bool:
        address = _address(self.name)
        return address.is_loopback if address else self.name == "localhost"


class AllowList:
    """The hosts of `--allow-host`. An entry without a port stands for ports 80 and 443."""

    def __init__(self, entries: Sequence[str]) -> None:
        listed = [Host.parse_listed(entry) for entry in entries]
        self._allowed = {Host(h.name, port) for h in listed for port in ((h.port,) if h.port else _DEFAULT_PORTS)}
        self.has_loopback = any(host.is_loopback for host in listed)

    def allows(self, host: Host) -> bool:
        labels = [] if _address(host.name) else host.name.split(".")
        patterns = (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))
        return any(Host(name, host.port) in self._allowed for name in (host.name, *patterns))

    def usable_addresses(self, host: Host) -> list[str]:
        """Resolve an allowed host, or raise OSError. Connect to the result, since a second answer could differ.

        Anyone may own a name under a pattern, so it leads only to addresses that are public or are allowed themselves.
        """
        found = list(dict.fromkeys(resolve(host)))
        return found if host in self._allowed else [each for each in found if self._is_open(each, host.port)]

    def _is_open(self, text: str, port: int | None) -> bool:
        if not (address := _address(text)):
            return False
        names = [str(address), *(["localhost"] if address.is_loopback else [])]
        return _is_public(address) or any(Host(name, port) in self._allowed for name in names)


def resolve(host: Host) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)]


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast
    if address in _TRANSLATED_IPV4:
        return _is_public(IPv4Address(address.packed[-4:]))
    return address in _PUBLIC_IPV6 and address.is_global and not address.sixtofour
