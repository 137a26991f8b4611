"""The public interface, a promise a line. `python -m tests.release.interface` adds new ones to the stored list."""

import dataclasses
import inspect
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import overread
from overread.cli import app

STORED = Path(__file__).with_name("interface.txt")
REQUIRED = " required"


def of_callable(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        variable = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if variable:
            yield f"{name} takes {parameter.kind.description} arguments"
            continue
        default = REQUIRED if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name} {parameter.name}{default}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} {parameter.name} at {place}"


def of_class(name, kind):
    if issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            default = REQUIRED if field.is_required() else f" = {field.get_default(call_default_factory=True)!r}"
            yield f"{name} {key}{default}"
    elif dataclasses.is_dataclass(kind) or issubclass(kind, Exception):
        yield from of_callable(name, kind)
    for key, member in vars(kind).items():
        if not key.startswith("_") and (isinstance(member, property) or inspect.isfunction(member)):
            yield f"{name}.{key}"
            if inspect.isfunction(member):
                yield from of_callable(f"{name}.{key}", member)


def of_command(name, command):
    yield name
    for place, argument in enumerate(each for each in command.params if each.param_type_name == "argument"):
        yield f"{name} argument-{place}{REQUIRED if argument.required else f' = {argument.default!r}'}"
    for option in (each for each in command.params if each.param_type_name == "option"):
        for flag in option.opts + option.secondary_opts:
            yield f"{name} {flag}{REQUIRED if option.required else f' = {option.default!r}'}"
            if option.multiple:
                yield f"{name} {flag} repeats"


def promises():
    found = set()
    for module in (overread, overread.metrics):
        for key in module.__all__:
            name, member = f"{module.__name__}.{key}", getattr(module, key)
            found |= {name, *(of_class if inspect.isclass(member) else of_callable)(name, member)}
    program = get_command(app)
    found |= {*of_command("$", program)}
    for name, command in program.commands.items():
        found |= {*of_command(f"${name}", command)}
    return found


def broken(stored, now):
    """What was promised and is gone, and what an existing function or command newly demands."""
    optional = {line.partition(" = ")[0] for line in now if " = " in line}
    gone = {line for line in stored - now if not (line.endswith(REQUIRED) and line.removesuffix(REQUIRED) in optional)}
    return sorted(gone | {line for line in now - stored if line.endswith(REQUIRED) and line.split()[0] in stored})


def read_stored():
    return set(STORED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    kept = read_stored() if STORED.exists() else set()
    STORED.write_text("".join(f"{line}\n" for line in sorted(kept | promises())), encoding="utf-8")
