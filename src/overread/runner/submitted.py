"""Turning answers that were made elsewhere into episodes."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from overread.core.artefacts import digest_of
from overread.core.environment import as_json
from overread.core.episode import Episode, Shown
from overread.core.results import SubmissionProblems
from overread.core.submission import Answer
from overread.errors import InputError, some
from overread.runner.plan import Plan

log = logging.getLogger(__name__)


def submitted_episodes(plan: Plan, path: Path) -> tuple[dict[str, Episode], list[Path], SubmissionProblems]:
    """An episode per slot, by its id, and their files. A missing case scores zero, as does one with two answers."""
    source_ids = {case: item.reference.source_id for case, item in plan.items.items()}
    read = list(plan.suite.read_submission(path))
    case_of = _cases_named({answer.id for answer in read}, source_ids, path)
    given: dict[str, list[Answer]] = defaultdict(list)
    unknown = []
    for answer in read:
        if case := case_of.get(answer.id):
            given[case].append(answer)
        else:
            unknown.append(answer.id)
    if not given:
        cause = f"none of its ids ({some(unknown)}) is in the benchmark" if unknown else "holds no answers"
        fix = f"Use the ids in public/cases.jsonl, or the source's ({some(list(source_ids.values()))})."
        raise InputError(cause, file=path, fix=fix)
    settled = {
        case: first
        for case, (first, *others) in given.items()
        if all(replace(other, id=first.id) == first for other in others)
    }
    episodes = {}
    played: Counter[str] = Counter()
    for slot in plan.episodes:
        ids = [case.id for case in slot.assignment.cases]
        answers = {case: settled[case] for case in ids if case in settled}
        files = {f"{case}/{name}": digest_of(file) for case in answers for name, file in answers[case].files.items()}
        told = next((answer.episodes for answer in answers.values()), None)
        if told is not None:
            position, played[ids[0]] = played[ids[0]], played[ids[0]] + 1
            episodes[slot.id] = slot.episode(**(told[position] if position < len(told) else {"ending": "missing"}))
        elif answers:
            fields, left = as_json(next(iter(answers.values())).fields), Shown(text="", artefacts=files)
            episodes[slot.id] = slot.episode(ending="submitted", submission=fields, left=left if files else None)
        else:
            episodes[slot.id] = slot.episode(ending="duplicate" if ids[0] in given else "missing")
    for case in (case for case, answer in settled.items() if answer.episodes and len(answer.episodes) > played[case]):
        cause = f"has more steps than the reference's {played[case]}"
        raise InputError(cause, file=path, place=f'task "{source_ids[case]}"', fix="Was it made on this benchmark?")
    if short := [
        source_ids[c]
        for c, answer in settled.items()
        if answer.episodes is not None and len(answer.episodes) < played[c]
    ]:
        log.warning("%s: tasks that lack steps, which score zero: %d (%s).", path, len(short), some(short))
    problems = SubmissionProblems(
        unknown=tuple(dict.fromkeys(unknown)),
        duplicate=tuple(sorted(source_ids[case] for case, answers in given.items() if len(answers) > 1)),
        missing=tuple(sorted(source for case, source in source_ids.items() if case not in given)),
    )
    for listed, what in (
        (problems.unknown, "unknown ids, which are ignored"),
        (problems.duplicate, "duplicate ids, which score zero where their answers differ"),
        (problems.missing, "missing ids, which score zero"),
    ):
        if listed:
            log.warning("%s: %s: %d (%s).", path, what, len(listed), some(listed))
    return episodes, [file for answer in settled.values() for file in answer.files.values()], problems


def _cases_named(ids: set[str], source_ids: dict[str, str], path: Path) -> dict[str, str]:
    """The case of each id. One that lost its zeros or its letter case counts if that leaves no doubt."""
    exact = {source: case for case, source in source_ids.items()} | {case: case for case in source_ids}
    # A data frame with a gap in its id column saves 2 as 2.0.
    named = {name: case for name in ids if (case := exact.get(name) or exact.get(name.removesuffix(".0")))}
    cases, strays = defaultdict(list), defaultdict(list)
    for case, source in source_ids.items():
        cases[_loose(source)].append(case)
    for name in sorted(ids - named.keys()):
        strays[_loose(name)].append(name)
    answered = set(named.values())
    paired = {}
    for key, names in strays.items():
        if len(names) == len(cases[key]) == 1 and cases[key][0] not in answered:
            paired[names[0]] = cases[key][0]
        elif len(cases[key]) > 1:
            could_be = some([source_ids[case] for case in cases[key]])
            log.warning('%s: the id "%s" could be any of %s, so it counts as unknown.', path, names[0], could_be)
    if paired:
        pairs = some([f"{name} = {source_ids[case]}" for name, case in paired.items()])
        log.warning("%s: ids paired without regard to leading zeros or letter case: %d (%s).", path, len(paired), pairs)
    return named | paired


def _loose(name: str) -> str:
    number = name.removesuffix(".0")
    return (number.lstrip("0") or "0") if number.isdecimal() else name.casefold()
