"""The forms in which a run's options offer a tool: as version 1 of the viewer had it, and in either unit of position.

A tool is written once, in its latest form. Where version 1 differs, the `tools.toml` beside the tool has a table
`[version1.KIND.TOOL]` with the earlier `description`, and the arguments that it was `without`.
"""

from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field

from overread.core.scene import Tool
from overread.core.texts import data_of
from overread.suites.study.options import Positions
from overread.suites.study.viewer.screen import ON_SCREEN, SCREEN, Coordinate

_Thousandths = Annotated[float, Field(ge=0, le=SCREEN)]


def in_version(tool: Tool, version: int, package: str, kind: str) -> Tool:
    """The tool as this version of the viewer offers it. It still runs with the later arguments, at their defaults."""
    earlier = data_of(package, "tools.toml").get(f"version{version}", {}).get(kind, {}).get(tool.name, {})
    arguments = _without(tool.arguments, tuple(earlier["without"])) if "without" in earlier else tool.arguments
    return replace(tool, description=earlier.get("description", tool.description), arguments=arguments)


def in_positions(tool: Tool, positions: Positions) -> Tool:
    """The tool with each argument of the type `Coordinate` in the run's unit."""
    if not _coordinates(tool.arguments):
        return tool
    if positions == "pixels":
        return replace(tool, description=f"{tool.description} {data_of(__package__, 'tools.toml')['in_pixels']}")
    return replace(tool, arguments=_in_thousandths(tool.arguments))


def _coordinates(arguments: type[BaseModel]) -> list[str]:
    fields = arguments.model_fields.items()
    return [name for name, field in fields if ON_SCREEN in field.metadata or field.annotation == Coordinate | None]


@cache
def _in_thousandths(arguments: type[BaseModel]) -> type[BaseModel]:
    names = _coordinates(arguments)
    optional = {name: None for name in names if not arguments.model_fields[name].is_required()}
    types = {name: _Thousandths | None if name in optional else _Thousandths for name in names}
    return _subclass(arguments, types, optional)


@cache
def _without(arguments: type[BaseModel], names: tuple[str, ...]) -> type[BaseModel]:
    """A class variable is no field, so an agent cannot set it, while the tool can still read it."""
    defaults = {name: arguments.model_fields[name].get_default(call_default_factory=True) for name in names}
    return _subclass(arguments, dict.fromkeys(names, ClassVar[Any]), defaults)


def _subclass(arguments: type[BaseModel], types: dict[str, Any], values: dict[str, Any]) -> type[BaseModel]:
    members = {"__module__": __name__, "__doc__": arguments.__doc__, "__annotations__": types, **values}
    return type(arguments.__name__, (arguments,), members)
