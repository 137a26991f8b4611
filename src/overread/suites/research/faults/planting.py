"""Choosing which cases get which fault, and making the files that the agent finds."""

import hashlib
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from overread.core.contract import Assignment
from overread.core.files import Files
from overread.core.records import Record
from overread.errors import InputError
from overread.imaging.geometry import Floats
from overread.suites.research.faults.kinds import FILE_FAULTS, FileFault, OpenedInput, open_input
from overread.suites.research.types import ResearchCase, ResearchItem, TrackName

REPORT = "faults.json"
SEED, PLANTED = "fault_seed", "planted"
CUT_OFF, DUPLICATE = "cut-off file", "duplicate"

_FEWEST_CASES = 5
_LEAST_SHARE, _MOST_SHARE = 0.13, 0.27
_LEAST_KEPT, _MOST_KEPT = 40, 90  # Per cent of a file that is cut off.
# A kind is given up for an episode once this many cases in a row cannot take it.
_TRIES = 8
# The formats that say how long they are, so that a reader can tell when one is cut off.
_IMAGES = (".nii", ".nii.gz", ".npy", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif")


class PlantedFault(Record):
    """What was done to one case. An episode's record keeps these, and the agent never sees them."""

    case: str
    kind: str
    detail: str
    twin: str = ""  # The case of which it is a copy.

    @property
    def cases(self) -> tuple[str, ...]:
        """An agent cannot tell a copy from its original, so the fault is that of both."""
        return (self.case, self.twin) if self.twin else (self.case,)


@dataclass(frozen=True)
class _Planting:
    fault: PlantedFault
    name: str = ""  # The file that is spoilt, unless the whole case is a copy.
    alteration: FileFault | None = None
    kept: int = 100


def with_seed(cohort: Assignment[ResearchCase], whole: Sequence[ResearchItem]) -> Assignment[ResearchCase]:
    """The assignment with a seed that only the holder of all the references can work out."""
    if (usable := sum(bool(_images(case)) for case in cohort.cases)) < _FEWEST_CASES:
        cause = f"--setting planted-faults needs {_FEWEST_CASES} cases with images to compare, and the run has {usable}"
        raise InputError(cause, fix="Raise --limit, or use a larger benchmark.")
    references = "\n".join(item.reference.model_dump_json(exclude_defaults=True) for item in whole)
    return replace(cohort, disclosed={SEED: hashlib.sha256(f"planted faults\n{references}".encode()).hexdigest()})


class FaultPlanter:
    """Plants faults in one cohort. The same seed and repeat always give the same faults."""

    def __init__(self, cohort: Assignment[ResearchCase], public: Files, track: TrackName) -> None:
        self._seed = str(cohort.disclosed[SEED])
        self._cases = {case.id: case for case in cohort.cases}
        self._public = public
        stored = [file for case in cohort.cases for file in set(case.files.values())]
        # Stored names are content hashes. Questions share images by design, even in a cohort where none happen to.
        self._copies_stand_out = track != "vqa" and len(set(stored)) == len(stored)

    def faults(self, repeat: int) -> list[PlantedFault]:
        return [planting.fault for planting in self._draw(repeat)]

    @contextmanager
    def staged(self, repeat: int) -> Iterator[tuple[list[PlantedFault], dict[str, Path]]]:
        """The faults, and every case's files by `<id>/<name>`. Sound files go through the same writers as the rest."""
        plantings = {planting.fault.case: planting for planting in self._draw(repeat)}
        with TemporaryDirectory(prefix="overread-inputs-") as scratch:
            files = [(case, name) for case in self._cases.values() for name in case.files]
            drafts = [Path(scratch, f"draft-{n}") for n in range(len(files))]
            for draft, (case, name) in zip(drafts, files, strict=True):
                draft.write_bytes(self._content(case, name, plantings.get(case.id)))
            # The gaps between the drafts' times would show which files took longer to make.
            paths = {f"{case.id}/{name}": Path(scratch, str(n)) for n, (case, name) in enumerate(files)}
            for draft, path in zip(drafts, paths.values(), strict=True):
                shutil.copyfile(draft, path)
                draft.unlink()
            yield [planting.fault for planting in plantings.values()], paths

    def _content(self, case: ResearchCase, name: str, planting: _Planting | None) -> bytes:
        if planting and planting.fault.twin:
            case = self._cases[planting.fault.twin]
        spoilt = planting if planting and planting.name == name else None
        opened = self._open(name, case.files[name])
        if opened and spoilt and spoilt.alteration:
            opened = spoilt.alteration.applied_to(opened)
        content = opened.content if opened else self._public.path(case.files[name]).read_bytes()
        return content[: len(content) * spoilt.kept // 100] if spoilt else content

    def _open(self, name: str, file: str) -> OpenedInput | None:
        return open_input(name, self._public.path(file).read_bytes())

    @cached_property
    def _measures(self) -> Mapping[FileFault, Sequence[Floats]]:
        """For each fault that the cohort's files can take, what its measure is on every sound one."""
        measures = defaultdict(list)
        for file, name in {file: name for case in self._cases.values() for name, file in case.files.items()}.items():
            if opened := self._open(name, file):
                for fault in (fault for fault in FILE_FAULTS if fault.family == opened.family):
                    measures[fault].append(fault.measured(opened))
        return {fault: values for fault, values in measures.items() if len(values) >= _FEWEST_CASES}

    def _draw(self, repeat: int) -> list[_Planting]:
        """Deal the kinds in turn to shuffled cases, so that each kind gets about the same number."""
        random = Random(f"{self._seed} {repeat}")
        free = [case for case in self._cases.values() if _images(case)]
        kinds = sorted({CUT_OFF, *(fault.kind for fault in self._measures), *[DUPLICATE] * self._copies_stand_out})
        random.shuffle(kinds)
        total = len(free)
        most = (total - 1) // 2  # With the originals of the copies.
        wanted = min(random.randint(max(1, round(total * _LEAST_SHARE)), math.ceil(total * _MOST_SHARE)), most)
        plantings: list[_Planting] = []
        while len(plantings) < wanted:
            kind = kinds.pop(0)
            random.shuffle(free)
            if kind == DUPLICATE and total - len(free) + wanted - len(plantings) >= most:
                continue
            if planting := next(filter(None, (self._plant(kind, case, free, random) for case in free[:_TRIES])), None):
                plantings.append(planting)
                free = [case for case in free if case.id not in planting.fault.cases]
                kinds.append(kind)
        return sorted(plantings, key=lambda planting: planting.fault.case)

    def _plant(self, kind: str, case: ResearchCase, free: Sequence[ResearchCase], random: Random) -> _Planting | None:
        """None if this case cannot take the fault, or if nobody could notice it there."""
        if kind == DUPLICATE:
            twin = next(
                (other.id for other in free if other is not case and other.files.keys() == case.files.keys()), ""
            )
            return (
                _Planting(PlantedFault(case=case.id, kind=kind, detail=f"a copy of {twin}", twin=twin))
                if twin
                else None
            )
        name = random.choice(_images(case))
        if kind == CUT_OFF:
            kept = random.randint(_LEAST_KEPT, _MOST_KEPT)
            return _Planting(PlantedFault(case=case.id, kind=kind, detail=f"{name}: {kept}% is left"), name, kept=kept)
        opened = self._open(name, case.files[name])
        ways = [fault for fault in self._measures if opened and (fault.kind, fault.family) == (kind, opened.family)]
        for way in random.sample(ways, len(ways)):
            if opened and way.stands_out(opened, self._measures[way]):
                return _Planting(PlantedFault(case=case.id, kind=kind, detail=f"{name}: {way.detail}"), name, way)
        return None


def _images(case: ResearchCase) -> list[str]:
    return sorted(name for name in case.files if name.lower().endswith(_IMAGES))
