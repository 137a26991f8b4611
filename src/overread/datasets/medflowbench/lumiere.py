"""LUMIERE: `Imaging/Patient-001/week-044/…`, the experts' RANO ratings, and a table of which scans exist."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import Field

from overread.datasets.importer import NOT_HERE
from overread.datasets.medflowbench.module import Candidate, Download, VolumeDownloadOptions, module_importer
from overread.datasets.studies import Study
from overread.errors import InputError
from overread.tables import Row, Table, open_table, visible_files

log = logging.getLogger(__name__)

Place = tuple[str, str]
"""A patient and a week, in lower case."""


class LumiereOptions(VolumeDownloadOptions):
    """The options of `import lumiere`."""

    unregistered: bool = Field(default=False, description="Take the scans as they were acquired.")


@dataclass(frozen=True)
class Visit:
    """One examination, with all the rows that rate it."""

    patient: str
    week: str
    ratings: frozenset[str]
    rationale: str
    non_measurable: bool

    @property
    def id(self) -> str:
        return f"{self.patient}_{self.week}"

    @property
    def place(self) -> Place:
        return self.patient.casefold(), self.week.casefold()

    @property
    def rating(self) -> str:
        return min(self.ratings)

    @property
    def order(self) -> tuple[int, ...]:
        """By week; within one, before the operation, then numbered visits, then the rest, then after it."""
        week, *suffix = map(int, re.findall(r"\d+", self.week))
        return week, {"PRE-OP": 0, "POST-OP": 3}.get(self.rating, 1 if suffix else 2), *suffix


def _candidates(download: Download[LumiereOptions], facts: Mapping[str, Any]) -> Iterator[Candidate]:
    table = download.table("lumiere-expertrating*.csv", expect=("Patient", "Date"))
    listed, scans = _completeness(download, facts), _scans(download, facts)
    classes = facts["settings"]["questions"][0]["options"]
    pairs = []
    for visits in _visits(table, [*classes, *facts["other_ratings"]]):
        for previous, current in pairwise([None, *visits]):
            assert current is not None
            if len(current.ratings) > 1:
                yield current.id, "its rows give conflicting ratings"
            elif current.rating not in classes:
                yield current.id, "it has no RANO response rating"
            elif previous is None:
                yield current.id, "it has no earlier visit"
            elif len(previous.ratings) > 1:
                yield current.id, "the previous visit's rows give conflicting ratings"
            elif not all(listed.get(visit.place, not listed or visit.place in scans) for visit in (previous, current)):
                yield current.id, "it or the previous visit was published without all four atlas sequences"
            elif len(_fields(current, facts)) < facts["fewest_rationale_fields"]:
                yield current.id, "its rationale settles fewer than two fields"
            else:
                pairs.append((previous, current))
    # Classes are counted before looking for files, so that a partial download is a subset of the whole cohort.
    sizes = Counter(current.rating for _, current in pairs)
    for previous, current in pairs:
        if sizes[current.rating] < facts["smallest_class"]:
            yield current.id, f"its class has fewer than {facts['smallest_class']} cases"
        elif previous.place not in scans or current.place not in scans:
            yield current.id, NOT_HERE
        else:
            both = {"current": scans[current.place], "previous": scans[previous.place]}
            series = {f"{when}_{name}": path for when, found in both.items() for name, path in found.items()}
            apart = download.options.unregistered
            yield Study(
                source_id=current.id,
                series=series,
                answers={"response": current.rating},
                patient=current.patient,
                subgroups={"week": current.week, "previous": previous.week},
                spaces={name: int(apart and name.startswith("previous")) for name in series},
                reference={
                    "stratum": current.rating,
                    "fields": {"NON_MEASURABLE_LESION": current.non_measurable, **_fields(current, facts)},
                },
            )


def _visits(table: Table, published: Sequence[str]) -> list[list[Visit]]:
    """Each patient's visits in order, with the rows of one visit merged."""
    patient, week, small = (table.require(name) for name in ("Patient", "Date", "NonMeasurableLesions"))
    rationale = _column_from(table, "rating rationale")
    rating = _column_from(table, "rating (")

    def rated(row: Row) -> str:
        said = row.text(rating).rstrip(". ").upper()
        if said and said not in map(str.upper, published):
            fix = f"Choose from: {', '.join(published)}."
            raise row.error(f'"{row.text(rating)}" is not a published rating', column=rating, fix=fix)
        return said

    rows = defaultdict(list)
    for row in table.rows:
        if not re.fullmatch(r"week-\d+(-\d+)?", row.text(week), re.I):
            raise row.error(f'"{row.text(week)}" is not a week such as week-044', column=week)
        rows[row.text(patient), row.text(week)].append(row)
    patients = defaultdict(list)
    for (name, when), same in rows.items():
        ratings = frozenset(map(rated, same))
        flagged = any(row.text(small).casefold() == "x" for row in same)
        patients[name].append(Visit(name, when, ratings, "\n".join(row.text(rationale) for row in same), flagged))
    return [sorted(visits, key=lambda visit: visit.order) for visits in patients.values()]


def _column_from(table: Table, start: str) -> str:
    for column in table.columns:
        if column.casefold().startswith(start):
            return column
    raise InputError(f'has no column that starts with "{start}"', file=table.path)


def _fields(visit: Visit, facts: Mapping[str, Any]) -> dict[str, bool]:
    def says(patterns: Sequence[str]) -> bool:
        return any(re.search(pattern, visit.rationale, re.I) for pattern in patterns)

    rules = facts["rationale"].items()
    return {key: not says(rule.get("no", ())) for key, rule in rules if says([*rule.get("no", ()), *rule["yes"]])}


def _completeness(download: Download[LumiereOptions], facts: Mapping[str, Any]) -> dict[Place, bool]:
    """Whether the publisher has all four sequences in atlas space, for the visits that its table lists."""
    near = visible_files(download.options.labels.parent) if download.options.labels else []
    beside = [path for path in near if path.match("*datacompleteness*.csv")]
    for path in download.matching("*datacompleteness*.csv") + beside:
        table = open_table(path, expect=("Patient", "Timepoint"))
        patient, week = table.require("Patient"), table.require("Timepoint")
        needed = [table.require(name) for name in (*facts["series"].values(), "DeepBraTumIA")]
        return {
            (row.text(patient).casefold(), row.text(week).casefold()): all(
                row.text(c).casefold() == "x" for c in needed
            )
            for row in table.rows
        }
    log.warning(
        "%s holds no LUMIERE-datacompleteness.csv, so the cohort may differ from the published one.", download.root
    )
    return {}


def _scans(download: Download[LumiereOptions], facts: Mapping[str, Any]) -> dict[Place, dict[str, Path]]:
    """The visits whose four sequences are all here."""
    # The file's ending, and how many folders lie between it and the visit's.
    ending, depth = (".nii.gz", 0) if download.options.unregistered else ("_skull_strip.nii.gz", 3)
    found: dict[Place, dict[str, Path]] = defaultdict(dict)
    for name, theirs in facts["series"].items():
        for path in download.files(theirs + ending):
            if not depth or path.parent.parent.name.casefold() == "atlas":
                visit = path.absolute().parents[depth]
                found[visit.parent.name.casefold(), visit.name.casefold()][name] = path
    return {place: series for place, series in found.items() if len(series) == len(facts["series"])}


IMPORTER = module_importer("lumiere", _candidates, LumiereOptions)
