import base64
import gzip
from urllib.parse import quote

import pytest

from overread.core.masking import Masker
from overread.core.records import checked
from overread.core.scene import ToolError
from overread.errors import InputError
from overread.sandbox import SandboxSettings, require_sandbox
from tests.support.sites import TOKEN


@pytest.fixture
def sandbox(start, monkeypatch):
    monkeypatch.setenv("HUB_PASS", TOKEN)
    return start(secrets=["HUB_PASS"])


def test_the_usual_encodings_are_masked():
    masker, raw = Masker([TOKEN]), TOKEN.encode()
    for form in (TOKEN, TOKEN.upper(), quote(TOKEN), quote(TOKEN, safe=""), raw.hex()):
        assert masker.mask(f"a {form} é {form}") == "a [redacted] é [redacted]"
    for before in range(40, 46):  # every offset, and across the line break that comes after 57 bytes
        for encode in (base64.encodebytes, base64.urlsafe_b64encode):
            assert "[redacted]" in masker.mask(encode(b"x" * before + raw + b"\n").decode())
    assert masker.mask("hf_Zq8 is harmless") == "hf_Zq8 is harmless"


def test_no_half_of_a_secret_is_left_where_output_or_a_file_is_cut(sandbox):
    outcome = sandbox.run(["bash", "-c", 'printf "%50s$HUB_PASS%15990s" | tee file; echo "$HUB_PASS" >&2'])
    assert outcome.stdout == f"[{50 + len(TOKEN) - 10} earlier bytes cut]\n[redacted]{' ' * 15990}"
    assert outcome.stderr == "[redacted]\n"
    assert sandbox.workspace.read("file", 60) == b" " * 50 + b"[redacted]"


def test_the_value_is_on_no_command_line_and_stays_in_no_file(sandbox):
    script = "until [ ! -e /overread/scripts/variables ]; do sleep .01; done; echo ${#HUB_PASS}; cat /proc/*/cmdline"
    printed = sandbox.run(["bash", "-c", script], seconds=60).stdout
    assert printed.startswith(f"{len(TOKEN)}\n")
    assert "[redacted]" not in printed


def test_a_kept_text_is_masked_and_another_file_with_the_value_is_refused(sandbox):
    workspace, raw = sandbox.workspace, TOKEN.encode()
    workspace.write("plan.md", b"Log in with " + raw)
    assert workspace.collect("plan.md", 1000).read_text() == "Log in with [redacted]"
    workspace.write("clean.gz", clean := gzip.compress(bytes(5000)))
    assert workspace.collect("clean.gz", 5000).read_bytes() == clean
    packed = gzip.compress(bytes(100) + raw)
    for content in (bytes((1 << 20) - 5) + raw, packed, packed[:-4], gzip.compress(bytes(3 << 20))):
        workspace.write("mask", content)
        with pytest.raises(ToolError, match="secret"):
            workspace.collect("mask", 2 << 20)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("NOT_SET_ANYWHERE", "unset or empty"),
        ("SHORT_ONE", "could alter answers"),
        ("PATH", "sets itself"),
        ("hf_value_by_mistake", "without the \\$"),
        ("NAME=hf_value_by_mistake", "only a variable's name"),
    ],
)
def test_a_secret_that_cannot_be_passed_is_refused_without_showing_a_value(bubblewrap, monkeypatch, name, said):
    monkeypatch.setenv("SHORT_ONE", "yes")
    monkeypatch.setenv("LONG_ONE", "hf_value_by_mistake")
    with pytest.raises(InputError, match=said) as caught:
        require_sandbox(checked(SandboxSettings, {"secrets": [name]}))
    assert "mistake" not in str(caught.value)
