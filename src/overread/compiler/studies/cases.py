"""A `study` benchmark from a specification: each drawn study, with a task's question and its mask as evidence."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from overread.compiler.building.sampling import Pool, draw, rank
from overread.compiler.candidates import Skipped, resolve
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Specification, Task
from overread.compiler.studies.files import StudyFiles
from overread.compiler.studies.rows import StudyRows
from overread.core.benchmark import Description, Provenance
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.studies.study import Added
from overread.errors import InputError
from overread.suites.study.types import Question, StudySettings

log = logging.getLogger(__name__)

_KEY = "choice"
_LOCATED = "located"  # The one option of a case that only asks where.
_LONGEST_SUBGROUP = 60
_TOLD = "the viewer names each series and its modality, which gives the answer away"


def add_studies(spec: Specification, annotations: Annotations, writer: BenchmarkWriter) -> Description:
    """Hand the specification's cases to `writer`, and the reason for each that it leaves out."""
    files = StudyFiles(annotations, writer)
    pools = [_pool(task, annotations, writer) for task in spec.tasks if _is_askable(task, annotations)]
    negative = {pool.task.id: _negative(pool, files) for pool in pools}
    rows, barred = StudyRows(annotations.layout), dict[str, str]()
    while True:
        drawn = draw(pools, spec.sampling, barred=barred)
        faults = {
            source_id: reason
            for pool in pools
            for source_id, reason in _faults(pool, drawn[pool.task.id], negative[pool.task.id], files, rows)
        }
        if not faults:
            faults = {
                name: _TOLD for pool in pools if _is_told(pool, drawn[pool.task.id], files) for name in pool.candidates
            }
        if not faults:
            break
        barred |= faults
    for source_id, reason in barred.items():
        writer.leave_out(source_id, reason)
    if not any(drawn.values()):
        example = next((f' ("{name}": {reason})' for name, reason in (barred or writer.left_out).items()), "")
        fix = "It needs a choice or yes/no task, or a detection task on masks, and studies that can be read."
        raise InputError(f"the specification yields no study case{example}", file=spec.sources.table, fix=fix)
    if barred:
        log.warning("%d cases failed a check and are left out; private/eligibility.csv says why.", len(barred))
    for pool in pools:
        cases = [_case(spec, pool, name, negative[pool.task.id], files) for name in sorted(drawn[pool.task.id])]
        files.studies.write(pool.task.id, cases)
        if pool.task.protocol.response != "box" and len({case.study.answers[_KEY] for case in cases}) == 1:
            log.warning('Every case of the task "%s" has the same answer.', pool.task.id)
    settings = StudySettings(kind=files.kind).as_json()
    return Description(name=spec.name, suite="study", settings=settings, provenance=Provenance(importer="compiler"))


def _is_askable(task: Task, annotations: Annotations) -> bool:
    if task.protocol.response == "box":
        askable = task.type == "detection" and annotations.fields[task.evidence.answer_field].kind == "mask"
    else:
        askable = task.protocol.response != "text" and not task.evidence.region_field
    if not askable:
        log.warning('Task "%s" yields no cases: a study is asked for an option, or for a point in a mask.', task.id)
    return askable


def _pool(task: Task, annotations: Annotations, writer: BenchmarkWriter) -> Pool:
    candidates = {}
    for found in resolve(task, annotations):
        source_id = f"{task.id}/{found.unit.id}"
        if found.unit.problem:
            writer.leave_out(source_id, "no image" if found.unit.image is None else "unusable image or mask")
        elif isinstance(found, Skipped):
            writer.leave_out(source_id, found.reason)
        else:
            candidates[source_id] = replace(found, answer=_LOCATED) if task.protocol.response == "box" else found
    return Pool(task, candidates, Counter())


def _options(task: Task) -> tuple[str, ...]:
    return {"box": (_LOCATED,), "yes_no": ("yes", "no")}.get(task.protocol.response, task.items.options)


def _negative(pool: Pool, files: StudyFiles) -> tuple[str, ...]:
    """The options that mean no lesion. Every eligible study counts, so that any draw means the same by them."""
    task = pool.task
    words = {*data_of("overread.datasets.studies", "words.toml")["negative"]}
    if task.type in ("finding_presence", "diagnosis") or task.evidence.answer_field in files.masks:
        words |= {"no", "absent"}

    def outlined(options: Sequence[str]) -> bool:
        ordered = (pool.candidates[name] for name in sorted(pool.candidates))
        return any(files.outlines(task, found.unit) for found in ordered if found.answer in options)

    negative = tuple(option for option in _options(task) if option.casefold() in words and not outlined([option]))
    return negative if negative and outlined(_options(task)) else ()


def _faults(
    pool: Pool, source_ids: Sequence[str], negative: Sequence[str], files: StudyFiles, rows: StudyRows
) -> Iterator[tuple[str, str]]:
    task = pool.task
    by_images: dict[frozenset[str], list[str]] = defaultdict(list)
    for source_id in sorted(source_ids):
        candidate = pool.candidates[source_id]
        added = files.read(task, candidate.unit)
        if isinstance(added, str):
            yield source_id, added
        elif added.study.mask and not added.region and candidate.answer not in negative:
            yield source_id, "its mask outlines nothing"
        elif candidate.answer not in _options(task):
            yield source_id, "its answer is none of the options"
        elif fault := rows.fault(task, candidate, outlined=bool(added.region)):
            yield source_id, fault
        else:
            by_images[frozenset(series.file for series in added.series)].append(source_id)
    for first, *twins in by_images.values():
        if len({pool.candidates[name].answer for name in (first, *twins)}) > 1:
            yield from ((name, "another case has the same images and another answer") for name in (first, *twins))
        else:
            yield from ((name, "another case has the same images") for name in twins)


def _is_told(pool: Pool, source_ids: Sequence[str], files: StudyFiles) -> bool:
    """Whether the task asks for the modality, and what the viewer states of the series differs between answers."""
    if pool.task.type != "modality_identification":
        return False
    stated: dict[str, set[tuple[tuple[str, str | None], ...]]] = defaultdict(set)
    for candidate in (pool.candidates[name] for name in source_ids):
        added = files.read(pool.task, candidate.unit)
        assert isinstance(added, Added)
        stated[candidate.answer].add(tuple((series.name, series.modality) for series in added.series))
    return any(one.isdisjoint(other) for one, other in combinations(stated.values(), 2))


def _case(spec: Specification, pool: Pool, source_id: str, negative: tuple[str, ...], files: StudyFiles) -> Added:
    task, candidate = pool.task, pool.candidates[source_id]
    added = files.read(task, candidate.unit)
    assert isinstance(added, Added)
    text = min(task.items.templates, key=lambda template: rank(spec.sampling.seed, source_id, template))
    question = Question(key=_KEY, text=text, options=_options(task), counts=task.protocol.response != "box")
    rejected = {rejection.field for rejection in spec.rejected}
    cells = {
        name: candidate.unit.values(name)
        for name, field in files.annotations.fields.items()
        if field.kind in ("category", "number") and rejected & {name, *field.columns}
    }
    study = replace(
        added.study,
        source_id=source_id,
        answers={_KEY: candidate.answer},
        subgroups={name: own[0] for name, own in cells.items() if len(own) == 1 and len(own[0]) <= _LONGEST_SUBGROUP},
        case={"question": question, "negative": negative},
    )
    return replace(added, study=study)
