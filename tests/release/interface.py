"""The public interface, a promise a line. `python -m tests.release.interface` adds new ones to the stored list."""

import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

import overread
from overread.api.importers import Imported
from overread.api.plans import PlanOptions
from overread.cli import app
from overread.core.plugins import load_plugin, plugin_names
from overread.datasets.pacs.export import DraftManifest
from overread.sandbox import SandboxSettings

STORED = Path(__file__).with_name("interface.txt")
REQUIRED = " required"
# What the docs teach beyond `overread` and `overread.metrics`, and the agents that stored runs name.
TAUGHT = {
    "compiler.sources": ["discover", "read"],
    "core.benchmark": ["Case", "Description", "Provenance", "Reference"],
    "core.frame": ["Frame"],
    "core.panel": ["Panel"],
    "core.records": ["Record"],
    "core.scene": ["Observation", "Scene"],
    "core.score": ["Metric", "Score"],
    "core.submission": ["answer_text"],
    "core.suite": ["Controls", "Suite"],
    "core.writer": ["opaque_id"],
    "datasets": ["Importer"],
    "datasets.synthetic.echo": ["gaussian", "median", "unfiltered"],
    "datasets.synthetic.threshold": ["reader"],
    "datasets.synthetic.tools": ["reader"],
    "imaging.masks": ["read_mask", "region_statistics"],
    "imaging.outlines": ["read_outline"],
    "imaging.slides": ["open_slide"],
    "imaging.suv": ["suv_factors"],
    "imaging.volumes": ["read_volume"],
    "metrics.answers": ["extract_box", "extract_choice", "extract_text", "extract_yes_no"],
    "suites.study.operations": ["Operation"],
    "tables": ["read_table"],
}


def of_callable(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        variable = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if variable:
            yield f"{name} takes {parameter.kind.description} arguments"
            continue
        default = REQUIRED if parameter.default is parameter.empty else f" = {parameter.default!r}"
        default = re.sub(r" at 0x\w+", "", default)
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
        if (
            not key.startswith("_")
            and key not in getattr(kind, "__dataclass_fields__", ())
            and (isinstance(member, property) or inspect.isfunction(member))
        ):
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


def of_keywords():
    """The keywords that a function takes as `**options`, or as the keys of a mapping."""
    suites = [load_plugin("suite", name) for name in ("qa", "research", "study", "tools")]
    records = {
        "overread.plan **options": PlanOptions,
        "overread.compile_benchmark **options": PlanOptions,
        "overread.doctor sandbox": SandboxSettings,
        **{f"overread.run options[{suite.name}]": suite.options_type for suite in suites},
    }
    importers = [load_plugin("importer", name) for name in plugin_names("importer")]
    imports = [
        ("overread.import_benchmark **options", each.options_type)
        for each in importers
        if each.options is each.options_type
    ]
    for name, record in [*records.items(), *imports]:
        for key, field in record.model_fields.items():
            yield f"{name} {key} = {field.get_default(call_default_factory=True)!r}"


def of_result(name, annotation, outer=()):
    """Each attribute that can be read from a result, by its path. The names of the result's classes are no promise."""
    for inner in typing.get_args(annotation):
        yield from of_result(name, inner, outer)
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel) and annotation not in outer:
        for key, field in annotation.model_fields.items():
            yield f"{name}.{key}"
            yield from of_result(f"{name}.{key}", field.annotation, (*outer, annotation))


def promises():
    found = {*of_keywords(), *of_result("overread.import_benchmark returns ", Imported | DraftManifest)}
    for key in overread.__all__:
        if inspect.isfunction(function := getattr(overread, key)):
            found |= {*of_result(f"overread.{key} returns ", inspect.signature(function).return_annotation)}
    for module, keys in TAUGHT.items():
        for key in keys:
            name, member = f"overread.{module}.{key}", getattr(import_module(f"overread.{module}"), key)
            # A suite's hooks are regrouped at times, so `test_plugin.py` runs a released plug-in instead.
            if key != "Suite":
                found |= {*(of_class if inspect.isclass(member) else of_callable)(name, member)}
            found.add(name)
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
