"""Which operations a run offers: ours, third parties', and the user's bundle."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_type_hints

from overread.core.environment import SUBMIT
from overread.core.plugins import load_plugin, plugin_names
from overread.core.scene import Observation, Tool
from overread.core.texts import data_of
from overread.errors import InputError, missing_extra
from overread.imaging.operations.bundle import read_bundle
from overread.suites.study.operations import layers, measurement, registration, segmentation
from overread.suites.study.operations.workbench import Kind, Operation, Workbench
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudySettings
from overread.suites.study.viewer import Viewer, tool_descriptions
from overread.suites.study.viewer.forms import in_version
from overread.suites.study.viewer.slides import SlideViewer
from overread.suites.study.viewer.volumes import VolumeViewer


def _built_in(run: Callable[[Any, Any], Observation], kind: Kind = "volumes", *, name: str = "") -> Operation:
    """An operation that is described in `tools.toml`. By default it has its function's name."""
    name = name or run.__name__
    return Operation(name, data_of(__package__, "tools.toml")[kind][name], get_type_hints(run)["given"], run, kind)


BUILT_IN = [
    _built_in(segmentation.segment_threshold),
    _built_in(segmentation.segment_from_seed),
    _built_in(registration.register),
    _built_in(registration.resample),
    _built_in(registration.check_fusion),
    _built_in(measurement.measure_lesions),
    _built_in(measurement.region_statistics),
    _built_in(measurement.mip),
    _built_in(layers.list_layers),
    _built_in(layers.show_layer),
    _built_in(layers.hide_layer),
    _built_in(layers.detect_tissue, "slides"),
    _built_in(layers.list_slide_layers, "slides", name="list_layers"),
    _built_in(layers.show_slide_layer, "slides", name="show_layer"),
    _built_in(layers.hide_slide_layer, "slides", name="hide_layer"),
]


def check_options(settings: StudySettings, options: StudyOptions) -> None:
    """Refuse, before any episode is played, the options that would make every episode fail."""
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
    bench: Workbench | layers.SlideBench
    if isinstance(viewer, VolumeViewer):
        bench, operations = Workbench(viewer.port), _operations("volumes", options)
    elif isinstance(viewer, SlideViewer):
        bench, operations = layers.SlideBench(viewer), _operations("slides", options)
    else:
        raise TypeError(f"no operations are known for {type(viewer).__name__}")
    tools = (Tool(each.name, each.description, each.arguments, partial(each.run, bench)) for each in operations)
    return [in_version(tool, viewer.version, __package__, viewer.kind) for tool in tools]


def _operations(kind: Kind, options: StudyOptions) -> list[Operation]:
    offered = [operation for operation in (*BUILT_IN, *_third_parties()) if operation.kind == kind]
    if options.bundle is not None:
        offered.append(segmentation.bundle_operation(read_bundle(Path(options.bundle).expanduser())))
    taken = {SUBMIT, *tool_descriptions(kind)}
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
