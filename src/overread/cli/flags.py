"""Flags that several commands share, and their conversion into the public functions' arguments."""

import json
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

import overread
from overread.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

R = TypeVar("R", bound="BaseModel")

Bench = Annotated[Path, Argument(metavar="BENCH", help="A benchmark's folder.")]
RunOut = Annotated[Path, Option("--out", metavar="RUN", help="The run's folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
AllowRemote = Annotated[bool, Option("--allow-remote", help="Let restricted data go to another machine.")]
Restricted = Annotated[bool, Option("--restricted", help="Send this data elsewhere only with --allow-remote.")]
MovedBench = Annotated[Path | None, Option("--benchmark", help="The benchmark's folder, if it has moved.")]

Model = Annotated[str | None, Option("--model", metavar="M", help="An Inspect model name, or local-vlm/HUB_ID.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="Where the model is served.")]
ModelArg = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="For the model's provider. Repeatable.")]
Judge = Annotated[str | None, Option(metavar="M", help="The model that gives judged metrics their verdicts.")]
JudgeBaseUrl = Annotated[str | None, Option(metavar="URL", help="Where the judge is served.")]

Concurrency = Annotated[int | None, Option(min=1, help="Episodes and model calls at once. [default: 8]")]
Retries = Annotated[int | None, Option(min=0, help="Further attempts after a server's failure. [default: 4]")]
Timeout = Annotated[int | None, Option(min=1, help="Seconds to wait for one request. [default: 600]")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Work in this many local processes.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")]

Limit = Annotated[int | None, Option(min=1, help="Run only this many cases: always the same, shuffled ones.")]
Repeats = Annotated[int, Option(min=1, help="Play each case this many times.")]
MaxTurns = Annotated[int | None, Option(help="Per episode, the answer included.")]
MaxSeconds = Annotated[float | None, Option(help="Per episode.")]
Roi = Annotated[str | None, Option(metavar="PATTERN", help="The mask's structures that count, as in 'GTV*' or '1,4'.")]

SANDBOX_OPTIONS: dict[str, object] = {
    "sandbox": Annotated[
        str | None, Option(help="research: bubblewrap (default), docker, or none to run code unconfined.")
    ],
    "network": Annotated[bool | None, Option("--network", help="research: let the sandbox reach the network.")],
    "env": Annotated[str | None, Option(metavar="DIR", help="research: a venv or conda environment to run code in.")],
    "mounts": Annotated[
        list[str] | None, Option("--mount", metavar="DIR[:INSIDE]", help="research: read-only. Repeatable.")
    ],
    "gpu": Annotated[bool | None, Option("--gpu", help="research: pass the allocated GPUs through.")],
    "image": Annotated[str | None, Option(help="research: the Docker image.")],
    "command_seconds": Annotated[float | None, Option(help="research: the limit on one execution.")],
    "memory_mb": Annotated[int | None, Option(help="research: the sandbox's memory.")],
    "processes": Annotated[int | None, Option(help="research: the most processes at once.")],
    "file_mb": Annotated[int | None, Option(help="research: the largest file.")],
    "workspace_mb": Annotated[int | None, Option(help="research: the workspace's size.")],
}
# The suites' own options. Those that shape only an environment mean nothing for answers made elsewhere.
ENVIRONMENT_OPTIONS: dict[str, object] = {
    "setting": Annotated[
        str | None, Option(help="qa: original (default), no-image, blurred, or swapped for another patient's image.")
    ],
    "track": Annotated[str | None, Option(help="study: A (the viewer; default), B (with operations) or C (montages).")],
    "viewer": Annotated[str | None, Option(help="study: builtin (default), or slicer for 3D Slicer's own slices.")],
    "bundle": Annotated[
        str | None, Option(metavar="DIR", help="study, Track B: a MONAI bundle that the agent may run.")
    ],
    "tier": Annotated[str | None, Option(help="research: lite (default) or standard.")],
    **SANDBOX_OPTIONS,
    "tools": Annotated[
        str | None, Option(help="tools: real (default), or recorded to replay the reference's outputs.")
    ],
    "offer": Annotated[str | None, Option(help="tools: all five (default), or task for its own subset, as published.")],
    "tool_model": Annotated[str | None, Option(metavar="M", help="tools: the vision model that describes images.")],
    "tool_base_url": Annotated[str | None, Option(metavar="URL", help="tools: where that model is served.")],
    "documents": Annotated[str | None, Option(metavar="DIR", help="tools: search these offline, instead of Serper.")],
}
ANSWER_OPTIONS: dict[str, object] = {
    "mode": Annotated[str | None, Option(help="tools: step, auto (default), gold or backbone.")],
    "allow_drafts": Annotated[bool | None, Option("--allow-drafts", help="tools: run tasks that are not approved.")],
    "scorers": Annotated[
        list[str] | None, Option("--scorer", help="research: meteor, chexbert or radgraph. Repeatable.")
    ],
    "max_points": Annotated[int | None, Option(help="study: the most evidence points on a slide. [default: 3]")],
    "image_size": Annotated[int | None, Option(help="The longest side of an image as shown, in pixels.")],
    "box_convention": Annotated[
        str | None,
        Option(help="qa: a box's scale: pixels (the original's; default), resized, unit (0-1) or thousand."),
    ],
    "box_order": Annotated[str | None, Option(help="qa: a box's order: xyxy (default) or yxyx.")],
}
SUITE_OPTIONS = ENVIRONMENT_OPTIONS | ANSWER_OPTIONS

Command = Callable[..., None]


def with_options(declared: Mapping[str, object]) -> Callable[[Command], Command]:
    """Show a command's parameter `options` as these flags, and pass it the ones that were set."""

    def decorate(command: Command) -> Command:
        def gathered(**values: object) -> None:
            options = given(**{name: values.pop(name) for name in declared})
            command(options=options, **values)

        parameters: list[Parameter] = []
        for parameter in signature(command).parameters.values():
            if parameter.name == "options":
                parameters += [Parameter(n, parameter.kind, default=None, annotation=a) for n, a in declared.items()]
            else:
                parameters.append(parameter)
        gathered.__doc__ = command.__doc__
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        gathered.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return gathered

    return decorate


def given(**flags: object) -> dict[str, Any]:
    """The flags that were set, so that the rest keep the defaults of whatever receives them."""
    return {name: value for name, value in flags.items() if value is not None}


def record(kind: type[R], **flags: object) -> R:
    from overread.core.records import checked

    return checked(kind, given(**flags))


def pairs(values: Sequence[str] | None, flag: str) -> dict[str, str]:
    for value in values or ():
        if "=" not in value:
            raise InputError(f'{flag} "{value}" has no "="', fix=f"Write {flag} KEY=VALUE.")
    return {key.strip(): rest for key, _, rest in (value.partition("=") for value in values or ())}


def model_settings(
    name: str | None, *, model_arg: Sequence[str] | None = None, **flags: object
) -> "overread.ModelSettings | None":
    if name is None:
        for flag in given(model_arg=model_arg or None, **flags):
            raise InputError(f"--{flag.replace('_', '-')} needs --model")
        return None
    arguments = {key: _literal(value) for key, value in pairs(model_arg, "--model-arg").items()}
    return record(overread.ModelSettings, name=name, arguments=arguments, **flags)


def judge_settings(name: str | None, base_url: str | None) -> "overread.ModelSettings | None":
    if base_url and not name:
        raise InputError("--judge-base-url needs --judge")
    return model_settings(name, base_url=base_url)


def _literal(text: str) -> object:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
