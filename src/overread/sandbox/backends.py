"""The kinds of sandbox: bubblewrap, Docker, and none at all."""

import csv
import io
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from overread.errors import InputError
from overread.sandbox.base import Sandbox
from overread.sandbox.process import KILLED, CommandOutcome, Limit
from overread.sandbox.settings import (
    HOME,
    LAYER,
    MB,
    WORKSPACE,
    Interpreter,
    SandboxSettings,
    find_interpreter,
)
from overread.sandbox.workspace import Workspace

OPT_OUT = "To run model-written code unconfined, as yourself, pass --sandbox none."

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_CONFIGURATION = (
    *("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/alternatives", "/etc/fonts", "/etc/localtime"),
    *("/etc/os-release", "/etc/mime.types", "/sys/devices/system/cpu", "/sys/devices/system/node"),
)
_CERTIFICATES = (
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/ca-trust",
)
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", *_CERTIFICATES)
_USER_ID = 1000


class Bubblewrap(Sandbox):
    """The default: Linux namespaces through bubblewrap, which needs neither root nor a daemon."""

    def __init__(self, settings: SandboxSettings, workspace: Workspace) -> None:
        super().__init__(settings, workspace)
        self._etc = workspace.root / "etc"
        self._etc.mkdir(exist_ok=True)
        (self._etc / "passwd").write_text(f"agent:x:{_USER_ID}:{_USER_ID}::{HOME}:/bin/bash\n")
        (self._etc / "group").write_text(f"agent:x:{_USER_ID}:\n")
        (self._etc / "hosts").write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")
        (self._etc / "empty").touch()

    @classmethod
    def require(cls, settings: SandboxSettings) -> None:
        if not shutil.which("bwrap"):
            fix = (
                "It needs Linux. Install it with `apt install bubblewrap`, `dnf install bubblewrap` or, without root, "
                f"`conda install -c conda-forge bubblewrap`; or use --sandbox docker. {OPT_OUT}"
            )
            raise InputError("model-written code runs in bubblewrap, which is not installed", fix=fix)

    def command(self, argv: Sequence[str]) -> list[str]:
        program = shutil.which("bwrap") or "bwrap"
        # The launcher is process 1: once it has ended, the kernel has ended all the others.
        words = [program, "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1"]
        words += ["--cap-drop", "ALL", "--uid", str(_USER_ID), "--gid", str(_USER_ID), "--hostname", "sandbox"]
        words += ["--share-net"] if self.settings.network else []
        words += ["--disable-userns"] if _supports(program, "--disable-userns") else []
        words += self._system()
        words += ["--size", str(self.settings.memory_mb * MB // 2)] if _supports(program, "--size") else []
        words += ["--tmpfs", "/dev/shm"]
        for bind in self._binds:
            words += ["--bind" if bind.writable else "--ro-bind", str(bind.host), bind.inside]
        for place in self._token_files():
            words += ["--ro-bind", str(self._etc / "empty"), place]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE, "--"]
        return words + self._launcher(argv, setup=self._thread_limit())

    def _system(self) -> list[str]:
        words = []
        for path in map(Path, SYSTEM):
            if path.is_symlink():
                words += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                words += ["--ro-bind", str(path), str(path)]
        for name in ("passwd", "group", *(() if self.settings.network else ("hosts",))):
            words += ["--ro-bind", str(self._etc / name), f"/etc/{name}"]
        shown = [*_CONFIGURATION, *(_NETWORK if self.settings.network else ()), *(["/sys"] * self.settings.gpu)]
        for name in [*shown, *(_CERTIFICATES if self.gateway else ())]:
            words += ["--ro-bind-try", name, name]
        words += ["--proc", "/proc", "--dev", "/dev"]
        if os.getuid() == 0:  # root owns the kernel's settings, and could still change them from inside
            words += ["--ro-bind", "/proc/sys", "/proc/sys"]
        for device in self.gpus.devices():
            words += ["--dev-bind-try", str(device), str(device)]
        return words

    def _thread_limit(self) -> str:
        """The kernel's limit, as a backstop to ours. Before Linux 5.14 it would count the user's other threads too."""
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 14):
            return ""
        return f"ulimit -u {max(1024, 8 * self.settings.processes)} 2>/dev/null; "

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        # Killing bubblewrap itself would return before the processes inside are gone.
        for _ in range(100):
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children():
                    child.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
                return
        process.kill()
        process.wait()


@cache
def _supports(program: str, option: str) -> bool:
    if Path(program).stat().st_mode & stat.S_ISUID:  # a setuid bubblewrap lists these options, but refuses them
        return False
    return f"{option} " in subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout


# A container outlives its client, but its input closes. The launcher then ends, and the container with it.
_END_WITH_INPUT = "exec 9<&0; ({ read -r -u 9; kill -KILL $$; } >/dev/null 2>&1 &); exec 9<&-; "
# The layer over the image's own Python can only be made inside, and the image may keep that Python anywhere.
_IMAGE_LAYER = (
    f"[ -e {LAYER}/pyvenv.cfg ] || python3 -I -c '"
    "import site, sys, venv; "
    f'venv.create("{LAYER}", symlinks=True); '
    'lines = ["import site; site.addsitedir(%r)\\n" % folder for folder in site.getsitepackages()]; '
    f'open("{LAYER}/lib/python%d.%d/site-packages/image.pth" % sys.version_info[:2], "w").writelines(lines)'
    "' >&2 || exit; "
)


class Docker(Sandbox):
    """One container for each command, started through Docker's command line."""

    @classmethod
    def require(cls, settings: SandboxSettings) -> None:
        if not shutil.which("docker"):
            fix = f"Install Docker Engine, or use --sandbox bubblewrap. {OPT_OUT}"
            raise InputError("the docker command is not installed", fix=fix)
        if not settings.image or settings.image.startswith("-"):
            fix = "Name one that you have pulled, with bash and python3, as in --image python:3.12-slim."
            raise InputError("--sandbox docker needs an image", fix=fix)

    @classmethod
    def interpreter_for(cls, settings: SandboxSettings) -> Interpreter | None:
        return find_interpreter(settings.env) if settings.env else None

    def command(self, argv: Sequence[str]) -> list[str]:
        settings = self.settings
        words = ["docker", "run", "--rm", "--interactive", "--init", "--pull=never", f"--name={self._container}"]
        words += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"]
        words += [f"--user={os.getuid()}:{os.getgid()}", f"--network={'bridge' if settings.network else 'none'}"]
        words += [f"--memory={settings.memory_mb}m", f"--memory-swap={settings.memory_mb}m"]
        words += [f"--shm-size={max(1, settings.memory_mb // 2)}m", f"--pids-limit={settings.processes + 3}"]
        if self.gpus.uuids:
            words += ["--gpus", _csv_line("device=" + ",".join(self.gpus.uuids))]
        for bind in self._binds:
            access = () if bind.writable else ("readonly",)
            words += ["--mount", _csv_line("type=bind", f"source={bind.host}", f"target={bind.inside}", *access)]
        for place in self._token_files():
            words += ["--mount", _csv_line("type=bind", "source=/dev/null", f"target={place}", "readonly")]
        for name, value in self._variables.items():
            if name != "PATH" or self.interpreter:
                words += ["--env", f"{name}={value}"]
        setup = _END_WITH_INPUT if self.interpreter else f"{_END_WITH_INPUT}{_IMAGE_LAYER}PATH={LAYER}/bin:$PATH; "
        shell, *arguments = self._launcher(argv, setup=setup)
        return [*words, f"--workdir={WORKSPACE}", f"--entrypoint={shell}", str(settings.image), *arguments]

    @property
    def shares_loopback(self) -> bool:
        return False  # A container on the bridge has its own too.

    @property
    def _container(self) -> str:
        return f"{self.workspace.root.name}-{self._commands}"

    def _host_variables(self) -> dict[str, str]:
        return dict(os.environ)  # for the client only: a container gets what --env names

    def _process_limit(self, pid: int) -> Limit | None:
        return None  # the engine's children are not ours to measure, and its control groups limit them

    def _limit_from_exit(self, outcome: CommandOutcome) -> Limit | None:
        if outcome.exit_code == KILLED:
            return "memory"
        refusals = ("Resource temporarily unavailable", "can't start new thread")
        if outcome.exit_code and any(refusal in outcome.stderr for refusal in refusals):
            return "processes"
        return super()._limit_from_exit(outcome)

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(["docker", "rm", "--force", self._container], capture_output=True, check=False, timeout=30)
        process.kill()
        process.wait()


def _csv_line(*fields: str) -> str:
    """Docker reads these options as a line of CSV, so a comma in a path needs quotes."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


class Unconfined(Sandbox):
    """No confinement, for users who ask for that by name. The limits and the cleared variables still apply."""

    confined = False

    def __init__(self, settings: SandboxSettings, workspace: Workspace) -> None:
        super().__init__(settings, workspace)
        workspace.detach_data()

    @classmethod
    def require(cls, settings: SandboxSettings) -> None:
        if not Path("/bin/bash").exists():
            raise InputError("commands are started by /bin/bash, which is missing", fix="Install bash.")

    def command(self, argv: Sequence[str]) -> list[str]:
        self.workspace.work.mkdir(exist_ok=True)  # no mount keeps a command from deleting it
        # -I hides the workspace's modules, but also a psutil installed with --user, so its folder is added.
        packages, keeper = str(Path(psutil.__file__).parents[1]), str(Path(__file__).with_name("keeper.py"))
        start = f"import runpy, sys; sys.path.append({packages!r}); runpy.run_path({keeper!r}, run_name='__main__')"
        return [sys.executable, "-I", "-c", start, str(self.workspace.work), *self._launcher(argv)]

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        process.stdin.close()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
