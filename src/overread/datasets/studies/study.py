"""A case as its source gives it, and as it stands once its files are read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.errors import InputError
from overread.suites.study.types import Series


@dataclass(frozen=True)
class Study:
    """A case as a source gives it. `series` maps the names that the agent will see to images."""

    source_id: str
    series: Mapping[str, Path | tuple[Path, ...]]
    answers: Mapping[str, str]
    mask: Path | None = None
    roi: str | None = None
    mask_series: str | None = None
    patient: str = ""
    subgroups: Mapping[str, str] = field(default_factory=dict)
    # What a publisher's protocol adds: frames of reference that its files do not state, series that may be
    # dropped if unreadable, counting only the largest lesion, structures to subtract from a slide's outline,
    # and further fields of the reference and of the case.
    spaces: Mapping[str, int] | None = None
    optional: Collection[str] = ()
    largest_only: bool = False
    holes: Collection[str] = ()
    reference: Mapping[str, object] = field(default_factory=dict)
    case: Mapping[str, object] = field(default_factory=dict)


class StudyError(InputError):
    """Bad input in one part of a study: a series, by its name, or "mask"."""

    def __init__(self, part: str, error: InputError) -> None:
        super().__init__(error.cause, file=error.file, place=error.place, fix=error.fix)
        self.part = part


@dataclass(frozen=True)
class Added:
    study: Study
    series: tuple[Series, ...]
    anchors: Sequence[str]  # The series that evidence may refer to; the mask was read on the first.
    region: str | None
