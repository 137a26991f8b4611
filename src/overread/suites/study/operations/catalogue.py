"""Which operations a run offers: ours, third parties', and the user's bundle."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from overread.core.environment import SUBMIT
from overread.core.plugins import load_plugin, plugin_names
from overread.core.scene import Tool
from overread.core.texts import data_of
from overread.errors import InputError, missing_extra
from overread.imaging.operations.bundle import read_bundle
from overread.suites.study.medium import Viewer
from overread.suites.study.operations import aligning, layers, measuring, segmenting, slides
from overread.suites.study.operations.bundles import bundle_operation
from overread.suites.study.operations.operation import Kind, Operation
from overread.suites.study.operations.workbench import Workbench
from overread.suites.study.options import StudyOptions
from overread.suites.study.slides.viewer import SlideViewer
from overread.suites.study.types import StudySettings
from overread.suites.study.volumes.viewer import VolumeViewer

BUILT_IN = [*segmenting.OPERATIONS, *aligning.OPERATIONS, *measuring.OPERATIONS, *layers.OPERATIONS, *slides.OPERATIONS]


def check_options(settings: StudySettings, options: StudyOptions) -> None:
    """Refuse, before any episode, what would fail in every one."""
    if options.bundle is not None:
        if options.track != "B":
            raise InputError(f"a bundle is an operation, and Track {options.track} has none", fix="Use --track B.")
        if settings.kind != "volumes":
            raise InputError("a bundle runs on volumes, and this benchmark holds slides", fix="Leave out --bundle.")
        if not all(find_spec(package) for package in ("monai", "torch", "ignite")):
            raise missing_extra("MONAI bundles", "monai")
    if options.track == "B":
        _operations(settings.kind, options)


def operation_tools(viewer: Viewer, options: StudyOptions) -> list[Tool]:
    bench: Workbench | slides.SlideBench
    if isinstance(viewer, VolumeViewer):
        bench, operations = Workbench(viewer.port), _operations("volumes", options)
    elif isinstance(viewer, SlideViewer):
        bench, operations = slides.SlideBench(viewer), _operations("slides", options)
    else:
        raise TypeError(f"no operations are known for {type(viewer).__name__}")
    return [Tool(each.name, each.description, each.arguments, partial(each.run, bench)) for each in operations]


def _operations(kind: Kind, options: StudyOptions) -> list[Operation]:
    offered = [operation for operation in (*BUILT_IN, *_third_parties()) if operation.kind == kind]
    if options.bundle is not None:
        offered.append(bundle_operation(read_bundle(Path(options.bundle).expanduser())))
    taken = {SUBMIT, *data_of(f"overread.suites.study.{kind}", "tools.toml")["tools"]}
    for operation in offered:
        if operation.name in taken:
            raise InputError(f'two tools are called "{operation.name}"', fix="Rename or uninstall that operation.")
        taken.add(operation.name)
    return offered


@cache
def _third_parties() -> Sequence[Operation]:
    found = {name: load_plugin("operation", name) for name in plugin_names("operation")}
    for name, operation in found.items():
        if not isinstance(operation, Operation):
            raise InputError(f'the entry point "{name}" of overread.operations is not an Operation')
    return tuple(found.values())
