"""Turning answers that were made elsewhere into episodes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from overread.core.artefacts import digest_of
from overread.core.environment import as_json
from overread.core.episode import Episode, Shown
from overread.core.results import SubmissionProblems
from overread.core.submission import Answer, AnswerTable
from overread.core.suite import Suite
from overread.errors import InputError, some
from overread.runner.plan import Plan
from overread.sources import match_ids
from overread.sources.alignment import check_alignment
from overread.sources.known import KnownCases
from overread.sources.submissions import check_columns, read_answers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SubmittedEpisodes:
    episodes: dict[str, Episode]  # By id.
    files: list[Path]  # Those that the episodes submit.
    problems: SubmissionProblems
    columns: dict[str, str]  # The column that was read for each role, if the submission is a table.


def submitted_episodes(plan: Plan, path: Path, columns: Mapping[str, str]) -> SubmittedEpisodes:
    """Read a submission. `columns` is the user's `--column ROLE=NAME`.

    A case that has no answer, or two different ones, scores zero.
    """
    source_ids = {case: item.reference.source_id for case, item in plan.items.items()}
    answers = _read(plan, path, columns)
    case_of = _cases_named({answer.id for answer in answers}, source_ids, path)
    known = KnownCases(plan.items.values(), plan.benchmark.files)
    check_alignment(answers, case_of, source_ids, known, path)
    check_columns(answers, case_of, known, path, columns)
    unknown = list(dict.fromkeys(answer.id for answer in answers if answer.id not in case_of))
    given: dict[str, list[Answer]] = defaultdict(list)
    for answer in (answer for answer in answers if answer.id in case_of):
        given[case_of[answer.id]].append(answer)
    agreed = {
        case: first
        for case, (first, *others) in given.items()
        if all(replace(other, id=first.id) == first for other in others)
    }
    episodes, steps = _episodes(plan, agreed, given.keys())
    _check_steps(agreed, steps, source_ids, path)
    problems = SubmissionProblems(
        unknown=tuple(unknown),
        duplicate=tuple(sorted(source_ids[case] for case, found in given.items() if len(found) > 1)),
        missing=tuple(sorted(source for case, source in source_ids.items() if case not in given)),
    )
    _warn(path, "unknown ids, which are ignored", problems.unknown)
    _warn(path, "duplicate ids, which score zero where their answers differ", problems.duplicate)
    _warn(path, "missing ids, which score zero", problems.missing)
    files = [file for answer in agreed.values() for file in answer.files.values()]
    return SubmittedEpisodes(episodes, files, problems, dict(answers[0].columns))


def _read(plan: Plan, path: Path, columns: Mapping[str, str]) -> list[Answer]:
    # A plug-in that inherits its reader takes the usual table, though that method cannot be told the columns.
    inherited = type(plan.suite).read_submission is Suite.read_submission
    submission = AnswerTable() if inherited else plan.suite.read_submission(path)
    if isinstance(submission, AnswerTable):
        return read_answers(path, submission, columns)
    if columns:
        raise InputError("--column does not apply, since the suite reads this submission itself", file=path)
    return list(submission)


def _cases_named(ids: set[str], source_ids: Mapping[str, str], path: Path) -> dict[str, str]:
    """The case that each id means, whether it is a public id or a source id."""
    matches = match_ids(ids - source_ids.keys(), source_ids.values())
    for names, sources in matches.ambiguous:
        if len(sources) > 1 and (name := next((name for name in names if name not in matches.pairs), None)):
            log.warning('%s: the id "%s" could be any of %s, so it counts as unknown.', path, name, some(sources))
    case_of = {source: case for case, source in source_ids.items()}
    # An inexact id must not spoil a case that is already answered under its public id.
    pairs = {
        name: source
        for name, source in matches.pairs.items()
        if name not in matches.inexact or case_of[source] not in ids
    }
    inexact = [f"{name} = {source}" for name, source in matches.inexact.items() if name in pairs]
    _warn(path, "ids paired without regard to leading zeros or letter case", inexact)
    return {name: case_of[source] for name, source in pairs.items()} | {case: case for case in ids & source_ids.keys()}


def _episodes(
    plan: Plan, agreed: Mapping[str, Answer], answered: Collection[str]
) -> tuple[dict[str, Episode], Counter[str]]:
    """The episodes by id, and how many steps the plan has for each case whose answer holds whole episodes."""
    episodes = {}
    steps: Counter[str] = Counter()
    for planned in plan.episodes:
        ids = [case.id for case in planned.assignment.cases]
        answers = {case: agreed[case] for case in ids if case in agreed}
        first = next(iter(answers.values()), None)
        if first is None:
            episodes[planned.id] = planned.episode(ending="duplicate" if ids[0] in answered else "missing")
        elif first.episodes is not None:
            step = steps[ids[0]]
            steps[ids[0]] += 1
            fields = first.episodes[step] if step < len(first.episodes) else {"ending": "missing"}
            episodes[planned.id] = planned.episode(**fields)
        else:
            files = {f"{case}/{name}": digest_of(f) for case in answers for name, f in answers[case].files.items()}
            left = Shown(text="", artefacts=files) if files else None
            episodes[planned.id] = planned.episode(ending="submitted", submission=as_json(first.fields), left=left)
    return episodes, steps


def _check_steps(agreed: Mapping[str, Answer], steps: Counter[str], source_ids: Mapping[str, str], path: Path) -> None:
    lengths = {case: len(answer.episodes) for case, answer in agreed.items() if answer.episodes is not None}
    for case in (case for case in lengths if lengths[case] > steps[case]):
        cause = f"has more steps than the reference's {steps[case]}"
        raise InputError(cause, file=path, place=f'task "{source_ids[case]}"', fix="Was it made on this benchmark?")
    short = [source_ids[case] for case in lengths if lengths[case] < steps[case]]
    _warn(path, "tasks that lack steps, which score zero", short)


def _warn(path: Path, what: str, ids: Collection[str]) -> None:
    if ids:
        log.warning("%s: %s: %d (%s).", path, what, len(ids), some(list(ids)))
