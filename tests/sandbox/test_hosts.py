"""The list's rules. Nothing is resolved or contacted."""

import pytest

from overread.core.records import checked
from overread.errors import InputError
from overread.sandbox import SandboxSettings
from overread.sandbox.hosts import AllowList, Host


def test_entries_are_stored_in_one_form_and_order():
    given = ["b.Example.ORG.", "*.Bücher.example:8443", "[0:0::1]:80", "b.example.org", "[::ffff:10.0.0.5]"]
    stored = ("*.xn--bcher-kva.example:8443", "10.0.0.5", "[::1]:80", "b.example.org")
    assert SandboxSettings(allow_hosts=given).allow_hosts == stored


@pytest.mark.parametrize(
    "entry",
    [
        *("", "*", "*.", "a*.example.org", "*.*.org", "*.10.0.0.5", "https://example.org", "example.org/x", "a..org"),
        *("a.org,b.org", "example.org:0", "example.org:70000", "127.1", "0x7f000001", "10.0.0.0/8", "me:pw@a.org"),
    ],
)
def test_an_entry_that_is_no_host_is_refused(entry):
    with pytest.raises(InputError, match=r"is not HOST\[:PORT\]") as caught:
        checked(SandboxSettings, {"allow_hosts": [entry]})
    assert "pw" not in str(caught.value)


def test_the_list_excludes_the_open_network():
    with pytest.raises(InputError, match="excludes --allow-host"):
        checked(SandboxSettings, {"allow_hosts": ["example.org"], "network": True})


def test_names_and_ports_match_exactly():
    allowed = AllowList(["example.org", "*.files.example", "mirror.example:8080"])
    inside = [
        "EXAMPLE.org.:443",
        "example.org:80",
        "a.files.example:443",
        "a.b.files.example:80",
        "mirror.example:8080",
    ]
    outside = ["example.org:22", "www.example.org:443", "example.org.other.example:443", "notexample.org:443"]
    outside += ["files.example:443", "myfiles.example:443", "mirror.example:443"]
    assert [text for text in inside + outside if allowed.allows(Host.parse(text))] == inside


PUBLIC = ["93.184.215.14", "2606:2800:21f::1", "64:ff9b::5db8:d70e"]
NOT_PUBLIC = [
    *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
    *("::1", "::", "fe80::1%eth0", "fd00::1", "::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::1"),
]


@pytest.mark.parametrize(
    ("listed", "usable"),
    [
        ([], []),
        (["10.1.2.3"], ["10.1.2.3", "::ffff:10.1.2.3"]),
        (["10.1.2.3:8080"], []),
        (["localhost"], ["127.0.0.1", "::1"]),
        (["a.example.org"], NOT_PUBLIC),
    ],
)
def test_a_name_under_a_pattern_leads_only_to_public_or_listed_addresses(monkeypatch, listed, usable):
    monkeypatch.setattr("overread.sandbox.hosts.resolve", lambda host: NOT_PUBLIC + PUBLIC)
    assert AllowList(["*.example.org", *listed]).usable_addresses(Host("a.example.org", 443)) == usable + PUBLIC
