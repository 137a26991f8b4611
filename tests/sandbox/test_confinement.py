"""The contract of every sandbox that confines code and can run here."""

import socket
import sys
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from overread.errors import Unavailable
from overread.sandbox import SandboxSettings, Workspace, check_sandbox, open_sandbox
from tests.conftest import absent
from tests.support.cluster import until


def test_references_and_the_project_are_absent(start, source, workspace):
    reference = source.with_name("reference.txt")
    reference.write_text("the answer")
    sandbox = start()
    for path in (reference, source, Path(__file__), workspace.root / "lock"):
        assert "No such file" in sandbox.run(["cat", str(path)]).stderr
    assert "tumour" not in sandbox.run(["cat", "/proc/self/mountinfo"]).stdout


def test_only_the_episodes_own_folders_are_writable(start, kind):
    folders = [
        "/",
        "/data/public",
        "/dev",
        "/etc",
        "/usr",
        f"{sys.prefix}/lib",
        "/overread/scripts",
        "/workspace",
        "/tmp",
    ]
    outcome = start().run(["bash", "-c", 'for f; do [ -w "$f" ] && echo "$f"; done', "-", *folders])
    assert outcome.stdout.split() == ["/dev"] * (kind == "apptainer") + ["/workspace", "/tmp"]  # Its /dev is in memory.


@pytest.mark.parametrize("network", [False, True])
def test_a_loopback_server_is_reached_only_with_the_network_on(start, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.create_connection({server.getsockname()}, 3)"
        assert (start(network=network).run(["python", "-c", script]).exit_code == 0) == network


def test_a_mounted_wheel_installs_offline_into_a_layer_that_only_this_episode_has(start, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    next((tmp_path / "bare").glob("lib/*/site-packages")).joinpath("beneath.py").write_text("size = 3")
    (tmp_path / "my wheels").mkdir()
    with zipfile.ZipFile(tmp_path / "my wheels" / "ruler-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ruler.py", "import beneath\ndef main(): print(beneath.size)")
        wheel.writestr("ruler-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: ruler\nVersion: 1.0\n")
        wheel.writestr("ruler-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("ruler-1.0.dist-info/entry_points.txt", "[console_scripts]\nruler = ruler:main\n")
        wheel.writestr("ruler-1.0.dist-info/RECORD", "")
    sandbox = start(env=str(tmp_path / "bare"), mounts=[str(tmp_path / "my wheels")])
    installed = sandbox.run(["pip", "install", "ruler"])
    assert installed.exit_code == 0, installed.stderr
    assert sandbox.run(["ruler"]).stdout == "3\n"
    assert "/mnt/my wheels" in sandbox.describe()
    with Workspace({}) as other, open_sandbox(sandbox.settings, other) as fresh:
        assert "No module named 'ruler'" in fresh.run(["python", "-c", "import ruler"]).stderr


@pytest.fixture
def cache(tmp_path):
    repository = tmp_path / "huggingface" / "hub" / "models--lab--net"
    for folder in ("blobs", "refs", f"snapshots/{'a' * 40}"):
        (repository / folder).mkdir(parents=True)
    (repository / "blobs" / "b1").write_text("weights")
    (repository / "refs" / "main").write_text("a" * 40)
    (repository / "snapshots" / ("a" * 40) / "config.json").symlink_to("../../blobs/b1")
    (tmp_path / "huggingface" / "token").write_text("planted")
    return repository


@pytest.mark.parametrize("level", [".", "..", "../.."])
def test_a_hugging_face_cache_loads_by_name_without_its_token(start, cache, level):
    if not find_spec("huggingface_hub"):
        absent('the "local" extra is not installed')
    sandbox = start(mounts=[f"{cache / level}:/mnt/models"])
    script = "from huggingface_hub import hf_hub_download as get; print(open(get('lab/net', 'config.json')).read())"
    assert sandbox.run(["python", "-c", script]).stdout == "weights\n"
    assert sandbox.run(["cat", "/mnt/models/token"]).stdout == ""
    assert "lab/net" in sandbox.describe()


def test_a_snapshot_mounted_alone_brings_its_blobs_and_no_other_link(start, cache, source):
    snapshot = cache / "snapshots" / ("a" * 40)
    (snapshot / "other").symlink_to(source)
    assert (
        start(mounts=[f"{snapshot}:/mnt/net"]).run(["cat", "/mnt/net/config.json", "/mnt/net/other"]).stdout
        == "weights"
    )


def test_a_failure_to_start_is_not_the_agents(start, source):
    sandbox = start(mounts=[str(source)])
    source.unlink()
    with pytest.raises(Unavailable, match=source.name):
        sandbox.run(["true"])


def test_a_signal_from_outside_is_not_the_agents_failure_and_one_from_inside_is(start, workspace):
    sandbox = start()
    assert sandbox.run(["bash", "-c", "kill 0; sleep 20"]).exit_code == 143
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, ["bash", "-c", "touch started; sleep 20"])
        until((workspace.work / "started").exists)
        next(child for child in psutil.Process().children() if str(workspace.work) in str(child.cmdline())).terminate()
        with pytest.raises(Unavailable, match="signal 15"):
            running.result()


def test_the_doctors_checks_pass_inside_and_fail_without_a_sandbox(kind, source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    checks = check_sandbox(SandboxSettings(sandbox=kind, mounts=[str(source.parent)]))
    assert [check for check in checks if not check[1]] == []
    assert {"references", "network", "mount /mnt/tumour", "memory limit"} <= {name for name, _, _ in checks}
    failed = {name for name, passed, _ in check_sandbox(SandboxSettings(sandbox="none")) if not passed}
    assert {"sandbox", "data", "references", "home", "network"} <= failed
