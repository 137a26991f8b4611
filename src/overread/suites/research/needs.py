"""What the sandbox's Python has installed, and whether it can get what the brief's method needs."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from overread.core.texts import data_of
from overread.errors import InputError, Unavailable, some
from overread.sandbox import SandboxSettings, Workspace, open_sandbox
from overread.sandbox.settings import Bind, find_interpreter, parse_mounts, repositories
from overread.suites.research.types import Guidance, Tier

_PACKAGES: dict[str, str] = data_of(__package__, "needs.toml")["packages"]
_WORDING = {name: re.compile(text, re.I) for name, text in data_of(__package__, "needs.toml")["wording"].items()}
_REQUIREMENT = re.compile(r"^[ \t]*([A-Za-z][\w.-]*)[ \t]*(?:[\[<>=~!@][^;\n]*|#.*)?\r?$", re.M)
_WEIGHT_FILES = (".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".bin", ".h5", ".keras", ".gguf", ".model", ".npz")
_ARCHIVES = (".zip", ".tar", ".pkl", ".ts")
_MOST_MOUNTED_FILES = 20_000
_PROBE = """
import importlib.metadata, importlib.util, json, sys
found = {}
for name, module in json.loads(sys.argv[1]):
    try:
        found[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        if importlib.util.find_spec(module):
            found[name] = ""
print(json.dumps(found))
"""


def installed_packages(settings: SandboxSettings, guidance: Guidance) -> dict[str, str] | None:
    """The versions of the usual packages and of those that `guidance` needs, or None if the sandbox cannot say."""
    with suppress(InputError, Unavailable, OSError, ValueError):
        # An installation changes its folder's time, so a later run in this process looks again.
        changed = tuple(Path(site).stat().st_mtime_ns for site in find_interpreter(settings.env).sites)
        names = tuple(dict.fromkeys([*_PACKAGES, *_needed_packages(guidance)]))
        return _probe(settings.model_dump_json(include={"sandbox", "env", "image"}), names, changed)
    return None


@cache
def _probe(settings: str, names: tuple[str, ...], _changed: tuple[int, ...]) -> dict[str, str]:
    asked = json.dumps([(name, _PACKAGES.get(name, re.sub(r"\W", "_", name))) for name in names])
    with Workspace({}) as workspace, open_sandbox(SandboxSettings.model_validate_json(settings), workspace) as sandbox:
        return dict(json.loads(sandbox.run(["python", "-c", _PROBE, asked], seconds=120).stdout))


def shortfalls(settings: SandboxSettings, guidance: Guidance, tier: Tier) -> Iterator[str]:
    """A warning, with its cure, for each thing that the method needs and that the sandbox neither has nor can get."""
    if settings.network or settings.allow_hosts:  # Any allowed host may be a site's mirror of packages and weights.
        return
    mounts, installed = parse_mounts(settings.mounts), installed_packages(settings, guidance)
    if tier == "lite" and installed is not None:
        wheels = {_plain(re.split(r"-\d", path.name)[0]) for path in _files(mounts, (".whl", ".tar.gz"))}
        if missing := [n for n in _needed_packages(guidance) if n not in installed and _plain(n) not in wheels]:
            yield (
                f"The brief's method needs packages that the sandbox lacks and cannot install: {', '.join(missing)}. "
                "Install them in an environment and name it with --env, --mount a folder of their wheels, or add "
                "--allow-host for each host of your package index."
            )
    orders = _orders(guidance.method)
    if not _WORDING["weights"].search(orders) and not _WORDING["hub_id"].search(orders.replace("`", "")):
        return
    if tier == "standard" and _WORDING["classical"].search(guidance.method) and not _WORDING["insists"].search(orders):
        return
    named = _models_named(orders) if tier == "lite" else []
    if not _holds_weights(mounts, named):
        yield (
            f"The brief's method needs pretrained weights{f' ({some(named)})' if named else ''}, but no mount holds "
            "them and the sandbox cannot download them. Download them and add --mount ~/.cache/huggingface/hub (or "
            "their own folder), or add --allow-host for each host that serves them, or --network."
        )


def _orders(method: str) -> str:
    """The method's text without what it forbids or leaves open. A sentence counts up to the word that does so."""
    sentences = re.split(r"(?<=[.;!?])\s+|\n(?=\s*(?:- |\w+:))|\n\n", method)
    kept = (" ".join(each.split()) for each in sentences if not _WORDING["denied"].search(each))
    return "\n".join(_WORDING["not_an_order"].split(each)[0] for each in kept)


def _models_named(orders: str) -> list[str]:
    """The Hugging Face models that the text names. A path with a file's ending is none."""
    found = (name for name in _WORDING["hub_id"].findall(orders) if not re.search(r"\.[a-z]{2,12}$", name))
    return list(dict.fromkeys(found))


def _needed_packages(guidance: Guidance) -> list[str]:
    orders = _orders(guidance.method)
    named = [name for name in _PACKAGES if re.search(rf"\b{name}\b", orders, re.I)]
    named += ["torch"] if "transformers" in named else []  # It does not require torch, but loads no model without.
    ordered = [
        *named,
        *re.findall(r"pip install ([A-Za-z][\w-]*)", orders),
        *_REQUIREMENT.findall(guidance.requirements),
    ]
    usual = {_plain(name): name for name in _PACKAGES}
    return list(dict.fromkeys(usual.get(_plain(name), _plain(name)) for name in ordered))


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _files(mounts: Sequence[Bind], endings: tuple[str, ...]) -> Iterator[Path]:
    for mount in mounts:
        paths = islice(mount.host.rglob("*"), _MOST_MOUNTED_FILES) if mount.host.is_dir() else [mount.host]
        yield from (path for path in paths if path.name.endswith(endings))


def _holds_weights(mounts: Sequence[Bind], named: Sequence[str]) -> bool:
    """A cache shows which models it holds. Weights in any other folder are taken to be the right ones."""
    cached = {path.name.casefold() for mount in mounts for path in repositories(mount)}
    wanted = {f"models--{name.replace('/', '--')}".casefold() for name in named}
    if cached & wanted or (not named and any(name.startswith("models--") for name in cached)):
        return True
    return any(_files([mount for mount in mounts if not repositories(mount)], _WEIGHT_FILES + _ARCHIVES))
