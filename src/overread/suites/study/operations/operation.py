"""The contract of an operation, ours or a third party's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from overread.core.scene import Observation, ToolError
from overread.core.texts import data_of
from overread.imaging.operations import OperationError, isolated

T = TypeVar("T")
Kind = Literal["volumes", "slides"]

SECONDS = 120.0


@dataclass(frozen=True)
class Operation:
    """A Track B tool. `run` gets a `Workbench`, or on slides a `SlideBench`, and the validated arguments."""

    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any, Any], Observation]
    kind: Kind = "volumes"


class Bench:
    """What operations on volumes and on slides share."""

    def compute(self, work: Callable[[], T], *, seconds: float | None = None) -> T:
        """Do picklable `work` in a process of its own, on one thread, within a limit of processor time."""
        try:
            return isolated(work, seconds=seconds or SECONDS)
        except OperationError as error:
            raise ToolError(str(error)) from error


def built_in(run: Callable[[Any, Any], Observation], arguments: type[BaseModel], kind: Kind = "volumes") -> Operation:
    """Named as its function, and described in `tools.toml`."""
    return Operation(run.__name__, data_of(__package__, "tools.toml")[kind][run.__name__], arguments, run, kind)


def headed(text: str, shown: Observation, data: Mapping[str, object] | None = None, **recorded: Any) -> Observation:
    """What an operation found, ahead of the frames that show it. `recorded` are `facts` and `artefacts`."""
    return replace(shown, text=f"{text}\n{shown.text}".strip(), data={**shown.data, **(data or {})}, **recorded)


def rounded(values: Any, digits: int = 3) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]


def point_text(point: Any) -> str:
    return f"[{', '.join(f'{value:.1f}' for value in rounded(point, 1))}]"
