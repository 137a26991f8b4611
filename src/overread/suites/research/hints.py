"""The placeholders in the hints of AutoMedBench's task folders, and the names in them that mean nothing here."""

import re
from collections.abc import Iterable, Mapping

from overread.core.texts import data_of
from overread.suites.research.types import Guidance

REQUIREMENTS = "requirements.txt"

_WORDS = data_of(__package__, "hints.toml")
# Doubled braces are matched first, so that the name within them is passed over.
_PLACEHOLDER = re.compile(r"\{\{\w+\}\}|\$?\{(\w+)\}|\$([A-Z_]+)\b")


def filled(text: str, values: Mapping[str, str]) -> str:
    """`text` with `{name}`, `${name}` and `$NAME` replaced for each name in `values`. All other braces stay."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1] or found[2], found[0]), text)


def for_sandbox(guidance: Guidance, data: str, workspace: str) -> Guidance:
    """The guidance with the paths that the agent's code sees, and a word on each helper that it will not find."""
    places = {"data": data, "workspace": workspace, "requirements": f"{workspace}/{REQUIREMENTS}"}
    values = {name: places[place] for place, names in _WORDS["paths"].items() for name in names}
    # Some hints spell out the published container's data folder, which is elsewhere without a sandbox.
    hints = {
        stage: filled(re.sub(r"(?<![\w/}])/data/public\b", "{data_dir}", text), values)
        for stage, text in guidance.hints.items()
    }
    if absent := _absent_helpers(hints.values()):
        first = min(hints)
        hints[first] = f"{' '.join(absent)}\n{hints[first]}"
    return guidance.model_copy(update={"hints": hints, "method": filled(guidance.method, values)})


def _absent_helpers(hints: Iterable[str]) -> list[str]:
    text = "\n".join(hints)
    named = (name for name in _WORDS["absent"] if re.search(rf"\b{re.escape(name)}\b", text))
    return [f"The hints name `{name}`, which is not here: {_WORDS['absent'][name]}." for name in named]
