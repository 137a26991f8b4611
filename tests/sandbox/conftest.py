import os
from contextlib import ExitStack
from shutil import which

import pytest

from overread.sandbox import SandboxSettings, Workspace, open_sandbox
from tests.conftest import absent


@pytest.fixture
def bubblewrap():
    if not which("bwrap"):
        absent("bubblewrap is not installed")


@pytest.fixture
def kind(request):
    """The confining sandbox under test. `make check-apptainer` runs the same tests with the other one."""
    request.getfixturevalue(name := os.environ.get("TEST_SANDBOX", "bubblewrap"))
    return name


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "tumour" / "patient.txt"
    path.parent.mkdir()
    path.write_text("voxels")
    return path


@pytest.fixture
def workspace(source):
    with Workspace({"c1/image.txt": source, "cases.json": b"[]"}, ["outputs", "pilot"]) as made:
        yield made


@pytest.fixture
def start(request, workspace):
    """Opens a sandbox on the workspace."""

    def opened(**options):
        settings = SandboxSettings(**options | {"sandbox": options.get("sandbox") or request.getfixturevalue("kind")})
        if settings.sandbox in ("bubblewrap", "apptainer"):
            request.getfixturevalue(settings.sandbox)
        return stack.enter_context(open_sandbox(settings, workspace))

    with ExitStack() as stack:
        yield opened


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Writes a stand-in for a program, in a folder that is all of PATH, so that no real one can be reached."""
    folder = tmp_path / "programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def write(name, body):
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)

    return write
