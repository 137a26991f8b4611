"""What is peculiar to Apptainer, and the parts of the contract that it meets in its own way.

Each of its commands takes a moment to start, so the rest of the contract runs under `make check-apptainer`.
"""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from overread.errors import InputError
from overread.sandbox import SandboxSettings, require_sandbox
from tests.sandbox.test_running import (  # noqa: F401
    sleeper,
    test_children_die_when_overread_is_killed,
    test_closing_from_another_thread_kills_the_command,
)


@pytest.fixture
def start(start):
    return partial(start, sandbox="apptainer")


@pytest.fixture
def site(apptainer, tmp_path, monkeypatch):
    """Puts the real Apptainer on the PATH as `singularity`, with these lines as its site's configuration."""
    real, folder = shutil.which("apptainer"), tmp_path / "site"
    folder.mkdir()
    (folder / "singularity").write_text(f'#!/bin/sh\nPATH={os.defpath} exec {real} --config {folder}/conf "$@"\n')
    (folder / "singularity").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return lambda *lines: (folder / "conf").write_text("\n".join([*lines, ""]))


def test_neither_the_sites_nor_the_users_defaults_let_the_host_in(start, site, source, monkeypatch):
    site(f"bind path = {source.parent}:/scratch", "mount hostfs = yes", "mount home = yes")
    monkeypatch.chdir(source.parent)
    for name in ("APPTAINER_BIND", "SINGULARITY_BINDPATH", "APPTAINERENV_A", "SINGULARITYENV_B", "https_proxy", "HOME"):
        monkeypatch.setenv(name, str(source.parent))
    look = "cat /proc/self/mountinfo /proc/1/environ; env; echo ---; cat /etc/resolv.conf /etc/passwd; ls -A ~ /tmp"
    outcome = start().run(["bash", "-c", look])
    mounts_and_variables, files = outcome.stdout.split("---\n")
    assert "tumour" not in mounts_and_variables
    assert files.startswith("agent:x:") and files.count(":x:") == 1 and "pytest" not in files
    assert (outcome.stderr, list(source.parent.iterdir())) == ("", [source])


@pytest.mark.parametrize("setting", ["allow pid ns", "user bind control"])
def test_a_site_that_withholds_confinement_is_refused(site, setting):
    site(f"{setting} = no")
    with pytest.raises(InputError, match=setting):
        require_sandbox(SandboxSettings(sandbox="apptainer"))


def test_files_in_memory_count_against_the_limit(start):
    outcome = start(memory_mb=20).run(["bash", "-c", "head -c 12000000 /dev/zero >/dev/shm/a; sleep 20"])
    assert outcome.limit == "memory"


def test_errors_give_the_cure(program, tmp_path):
    with pytest.raises(InputError, match="module load apptainer"):
        require_sandbox(SandboxSettings(sandbox="apptainer"))
    program("apptainer", "echo 'ERROR  : Failed to create network namespace' >&2; exit 1")
    with pytest.raises(InputError, match=r"Failed to create network.*max_net_namespaces.*--network"):
        require_sandbox(SandboxSettings(sandbox="apptainer"))
    with pytest.raises(InputError, match="pulls no image"):
        require_sandbox(SandboxSettings(sandbox="apptainer", image="docker://python"))
    with pytest.raises(InputError, match="is the image, and would show"):
        require_sandbox(SandboxSettings(sandbox="apptainer", image=str(tmp_path)), [Path(tmp_path, "bench")])
