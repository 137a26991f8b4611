"""Apptainer with an image, built here from the system's own bash and Python. Run it with `make check-apptainer`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from overread.sandbox import SandboxSettings, check_sandbox
from tests.sandbox.test_ports import talk

PROGRAMS = [f"/usr/bin/{name}" for name in ("bash", "sh", "sleep", "head", "python3")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("image") / "root"
    library = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    shutil.copytree(library, root / library.relative_to("/"), ignore=shutil.ignore_patterns("test", "config-*"))
    linked = subprocess.run(
        ["ldd", *PROGRAMS, *library.glob("lib-dynload/*")], capture_output=True, text=True, check=True
    )
    for name in ("bin", "lib", "lib64"):
        (root / "usr" / name).mkdir(exist_ok=True)
        (root / name).symlink_to(f"usr/{name}")
    for path in {*PROGRAMS, *re.findall(r"(/\S+) \(0x", linked.stdout)}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    for name in ("dev", "proc", ".singularity.d/env"):
        (root / name).mkdir(parents=True)
    (root / ".singularity.d/env/90-environment.sh").write_text("export OF_IMAGE=kept\n")
    return root


@pytest.fixture(params=["folder", "sif"])
def image(request, apptainer, folder):
    sif = folder.with_name("an image.sif")
    if request.param == "sif" and not sif.exists():
        subprocess.run(
            ["apptainer", "--silent", "build", "--disable-cache", "--mksquashfs-args=-noD -noF", sif, folder],
            check=True,
        )
    return str(sif if request.param == "sif" else folder)


def test_the_doctors_checks_pass(image):
    checks = check_sandbox(SandboxSettings(sandbox="apptainer", image=image))
    assert [check for check in checks if not check[1]] == [("layer", False, "the environment has no pip")]


def test_the_image_keeps_its_variables_stays_unchanged_and_reaches_a_port(start, image):
    sandbox = start(sandbox="apptainer", image=image, processes=2)
    outcome = sandbox.run(["bash", "-c", "echo $OF_IMAGE $HOME; type -p python; sleep 0.2; echo >/usr/a || echo >/a"])
    assert (outcome.stdout, outcome.exit_code) == ("kept /home/agent\n/overread/env/bin/python\n", 1)
    with sandbox.port() as port:
        assert talk(sandbox, port) == "hello 3000000\n"
    assert sandbox.run(["sleep", "20"], seconds=1.5).limit == "time"
    assert not [p for p in psutil.process_iter(["cmdline"]) if str(sandbox.workspace.root) in str(p.info["cmdline"])]


def test_an_environment_of_the_host_runs_in_the_image(start, image):
    outcome = start(sandbox="apptainer", image=image, env=sys.prefix).run(["python", "-c", "import yaml"])
    assert (outcome.exit_code, outcome.stderr) == (0, "")
