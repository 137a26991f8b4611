"""No engine is used: these tests hold the command line to what is meant, with a script in the client's place."""

import json
import subprocess

import pytest

from overread.errors import InputError, Unavailable
from overread.sandbox import SandboxSettings, require_sandbox

DOCKER = {"sandbox": "docker", "image": "python:3.12-slim"}


@pytest.fixture
def program(program):
    """Writes a stand-in that also answers `docker info`."""

    def write(name, body, info=None):
        program(name, f"[ $1 = info ] && echo '{json.dumps(info or {})}' && exit\n{body}")

    return write


@pytest.mark.parametrize(
    ("info", "options"),
    [
        ({"SecurityOptions": ["name=seccomp,profile=builtin", "name=cgroupns"]}, ["--user=1234:56"]),
        ({"SecurityOptions": None}, ["--user=1234:56"]),
        ({"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}, ["--user=0:0"]),
        ({"SecurityOptions": ["name=userns"]}, ["--user=1234:56", "--userns=host"]),
        ({"host": {"security": {"rootless": True}}}, ["--user=0:0"]),
        ({"host": {"security": {"rootless": False}}}, ["--user=1234:56"]),
    ],
)
def test_the_containers_user_is_the_one_that_owns_the_workspace(start, program, monkeypatch, info, options):
    program("docker", "exit 1", info)
    sandbox = start(**DOCKER)
    with monkeypatch.context() as patch:
        patch.setattr("os.getuid", lambda: 1234)
        patch.setattr("os.getgid", lambda: 56)
        assert [word for word in sandbox.command(["true"]) if word.startswith("--user")] == options


def test_an_engine_that_does_not_answer_is_not_taken_for_an_ordinary_one(program):
    program("docker", "printf .", {"ServerErrors": ["Cannot connect to the Docker daemon"]})
    with pytest.raises(InputError, match=r"Cannot connect.*engine runs"):
        require_sandbox(SandboxSettings(**DOCKER))


def test_the_command_confines_the_container(start, program, workspace, tmp_path, monkeypatch):
    program("docker", "exit 1")
    monkeypatch.setenv("SOME_API_KEY", "planted")
    (tmp_path / "a,b").mkdir()
    words = start(**DOCKER, memory_mb=512, mounts=[f"{tmp_path}/a,b:/mnt/w"]).command(["python", "a b.py"])
    assert {
        *("--network=none", "--read-only", "--cap-drop=ALL", "--pull=never", "--memory=512m", "--memory-swap=512m"),
        f"type=bind,source={workspace.data},target=/data/public,readonly",
        f"type=bind,source={workspace.work},target=/workspace",
        f'type=bind,"source={tmp_path}/a,b",target=/mnt/w,readonly',
    } <= set(words[: words.index(DOCKER["image"])])
    assert words[-2:] == ["python", "a b.py"]
    assert "planted" not in " ".join(words)
    subprocess.run(["/bin/bash", "-n", "-c", words[words.index("-c") + 1]], check=True)
    assert "--network=bridge" in start(**DOCKER, network=True).command(["true"])


def test_a_container_that_runs_too_long_is_removed(start, program, tmp_path):
    program("docker", f'[ $1 = rm ] && echo "$@" > {tmp_path}/removed || {{ printf .started; read -t 20; }}')
    outcome = start(**DOCKER).run(["true"], seconds=0.5)
    assert outcome.limit == "time"
    assert (tmp_path / "removed").read_text().startswith("rm --force overread-")


def test_the_engines_failures_are_told_from_the_commands(start, program):
    program("docker", "printf .; exit 137")
    sandbox = start(**DOCKER)
    assert sandbox.run(["true"]).limit == "memory"
    program("docker", "echo 'No such image' >&2; exit 125")
    with pytest.raises(Unavailable, match="No such image"):
        sandbox.run(["true"])
    with pytest.raises(InputError, match=r"No such image.*pulled"):
        require_sandbox(SandboxSettings(**DOCKER))
    with pytest.raises(InputError, match="needs an image"):
        require_sandbox(SandboxSettings(sandbox="docker"))
