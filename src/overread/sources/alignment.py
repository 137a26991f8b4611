"""Refusing a submission whose ids are out of step with the benchmark's.

The evidence is the pattern of unknown and missing ids, and the other columns that describe a case. The answers are
never consulted, and no other alignment is ever tried for a score.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from overread.core.disk import sha256_of
from overread.core.submission import Answer
from overread.errors import InputError, some
from overread.sources.files import split_suffix
from overread.sources.ids import fold_cell
from overread.sources.known import MOST, Fact, KnownCases, cell_key, file_key
from overread.sources.roles import header_words, suggests, usual_headers
from overread.tables import cell_text
from overread.text import fold_name

_NUMBERED = re.compile(r"(.*?)(\d{1,15})(\D*)", re.S)
_OUT_OF_STEP = "its ids are out of step with the benchmark's"
_FEWEST = 3  # Unknown or given ids, below which a pattern may be chance.
_SENTENCE_WORDS = 3
# The facts that tell cases apart, each with the roles whose headers name it.
_IDENTIFYING = {"question": ("question",), "image": ("image",), "id": ("answer_id",)}
_MOST_SEARCHED = 50  # Cells in which every other question is looked for.


def check_alignment(
    answers: Sequence[Answer], case_of: Mapping[str, str], source_ids: Mapping[str, str], known: KnownCases, path: Path
) -> None:
    """Raise an error that names the cause, if the ids do not mean the cases that `case_of` pairs them with."""
    fix = f"Give each answer its id from public/cases.jsonl, or the source's ({some(list(source_ids.values()))})."
    answered = set(case_of.values())
    ids = _Ids(
        given={source_ids[case_of[a.id]] if a.id in case_of else a.id for a in answers if a.id not in source_ids},
        known=set(source_ids.values()),
        missing={source for case, source in source_ids.items() if case not in answered},
    )
    pattern = next(filter(None, (rule(ids) for rule in _PATTERNS)), None) if ids.unknown and ids.missing else None
    rows = [answer for answer in answers if answer.id in case_of]
    columns = dict.fromkeys(name for answer in rows for name in answer.other_cells)
    witnesses = [found for name in columns if (found := _witness(name, rows, case_of, known, path.parent))]
    confirmed = any(witness.confirms for witness in witnesses)
    for witness in witnesses:
        if witness.contradicts and (witness.decisive or not confirmed):
            answer, other = witness.wrong[0]
            cell = cell_text(answer.other_cells[witness.column])[:80]
            whose = (
                f'belongs to the case "{source_ids[other]}"' if other and witness.identifies else "is not its case's"
            )
            cause = (
                f"{_OUT_OF_STEP}: {pattern or 'they may number the rows of another table'}. The column "
                f'"{witness.column}" contradicts them: the id "{answer.id}" has "{cell}", which {whose}'
            )
            raise InputError(cause, file=path, fix=f"{fix} If the ids are right, remove that column.")
    if pattern and not confirmed:
        fix += f" If the ids are right, remove the unknown ones ({some(sorted(ids.unknown))})." * bool(rows)
        opening = _OUT_OF_STEP if rows else _none_known(sorted(ids.unknown))
        raise InputError(f"{opening}: {pattern}", file=path, fix=fix)
    if not rows:
        raise InputError(_none_known(sorted(ids.unknown)) if answers else "holds no answers", file=path, fix=fix)


def _none_known(unknown: Sequence[str]) -> str:
    return f"none of its ids ({some(unknown)}) is in the benchmark"


@dataclass(frozen=True)
class _Ids:
    """Source ids. A given id that matches one is spelled as the source has it."""

    given: set[str]
    known: set[str]
    missing: set[str]

    @property
    def unknown(self) -> set[str]:
        return self.given - self.known

    def numbers(self) -> tuple[set[int], set[int]]:
        """The numbers in the given and the known ids that have the commonest given form, such as "case_N"."""
        given, known = (list(filter(None, map(_split, sorted(ids)))) for ids in (self.given, self.known))
        usual = Counter(form for form, _ in given).most_common(1)[0][0] if given else None
        return {n for form, n in given if form == usual}, {n for form, n in known if form == usual}


def _split(name: str) -> tuple[str, int] | None:
    """An id's form and its last number: "Case_007" gives "case_N" and 7."""
    parts = _NUMBERED.fullmatch(fold_cell(name))
    return (f"{parts[1]}N{parts[3]}", int(parts[2])) if parts else None


def _another_base(ids: _Ids) -> str | None:
    given, known = ids.numbers()
    if len(given) < 2 or not known:
        return None
    # A shift by one needs no more evidence. A larger one must account for the whole benchmark.
    for shift in (1, -1, *([min(known) - min(given)] if len(given) >= MOST * len(known) else [])):
        misfits = sum(number + shift not in known for number in given)
        if misfits < len(given - known) and misfits <= len(given) / 20:
            return (
                f"its numbers run from {min(given)} to {max(given)} and the benchmark's from {min(known)} to "
                f"{max(known)}, as if each were {abs(shift)} too {'low' if shift > 0 else 'high'}"
            )
    return None


def _another_prefix(ids: _Ids) -> str | None:
    missing = {_core(name): name for name in sorted(ids.missing)}
    twins = [(name, missing[_core(name)]) for name in sorted(ids.unknown) if _core(name) in missing]
    if (
        len(twins) < 2
        or len(twins) < MOST * min(len(ids.unknown), len(ids.missing))
        or 2 * len(twins) < len(ids.unknown)
    ):
        return None
    return f'{len(twins)} have another prefix or suffix, as "{twins[0][0]}" has where the benchmark has "{twins[0][1]}"'


def _core(name: str) -> tuple[object, ...]:
    """The numbers in an id, or its name without folder and suffix if it has none."""
    return tuple(number.lstrip("0") for number in re.findall(r"\d+", name)) or (file_key(name),)


def _row_numbers(ids: _Ids) -> str | None:
    given, known = ids.numbers()
    # A file that runs past the benchmark's last row holds more of the source, which is no fault.
    if len(given) < _FEWEST or not given - known or max(given) > len(ids.known) or len(given) < MOST * max(given):
        return None
    return f"they count from {min(given)} to {max(given)} like row numbers, and the benchmark's ids do not"


def _chance_overlap(ids: _Ids) -> str | None:
    given, known = ids.numbers()
    shared = len(given & known)
    if not shared or len(given - known) < _FEWEST or 2 * shared >= min(len(given), len(known)):
        return None
    return f"only {shared} of its {len(given)} numbers are among the benchmark's {len(known)}, as if by chance"


# Each gives the cause that it finds. They are asked only if some ids are unknown and some cases are missing.
_PATTERNS = (_another_prefix, _another_base, _row_numbers, _chance_overlap)


@dataclass(frozen=True)
class _Witness:
    """What a column that describes the cases says about the ids."""

    column: str
    identifies: bool  # It holds questions, images or ids, and not a property that a model might have predicted.
    decisive: bool  # Its header says so too.
    rows: int
    right: Collection[str]  # The cells that fit their case.
    wrong: Sequence[tuple[Answer, str | None]]  # The rows that fit another case instead, with one such case.

    @property
    def contradicts(self) -> bool:
        return len(self.wrong) > (0 if self.decisive else max(1, (1 - MOST) * self.rows))

    @property
    def confirms(self) -> bool:
        return self.identifies and not self.wrong and len(self.right) >= MOST * self.rows and len(set(self.right)) > 1


def _witness(
    column: str, rows: Sequence[Answer], case_of: Mapping[str, str], known: KnownCases, folder: Path
) -> _Witness | None:
    """Hold a column against each fact that it may state, and take the reading that is kindest to the ids."""
    filled = [answer for answer in rows if answer.other_cells.get(column) is not None]
    found = []
    for name, fact in _facts_for(column, [answer.other_cells[column] for answer in filled], known).items():
        owner = {key: case for case, own in fact.items() for key in own}
        cells = [answer.other_cells[column] for answer in filled]
        keys = _image_keys(cells, owner, folder) if name == "image" else list(map(cell_key, cells))
        right, odd = [], []
        for answer, key in zip(filled, keys, strict=True):
            own = fact.get(case_of[answer.id], ())
            # A prompt is the question with instructions around it.
            if key in own or (name == "question" and key not in owner and _within(own, key)):
                right.append(key)
            elif own:
                odd.append((answer, key))
        wrong: list[tuple[Answer, str | None]] = [(answer, owner[key]) for answer, key in odd if key in owner]
        if name == "question" and not wrong:
            wrong = _other_questions(odd, owner, fact, case_of, len(filled), exact=fold_name(column) == "question")
        # Cells that are all alike, or mostly fit no case at all, are about something else.
        if len(set(keys)) > 1 and 2 * (len(right) + len(wrong)) > min(
            len(filled), _MOST_SEARCHED if name == "question" else len(filled)
        ):
            roles = _IDENTIFYING.get(name, ())
            found.append(_Witness(column, bool(roles), _headed(column, *roles), len(filled), right, wrong))
    if not found and _headed(column, "image") and (wrong := _regrouped(column, filled, case_of, known.facts["image"])):
        return _Witness(column, identifies=True, decisive=True, rows=len(filled), right=(), wrong=wrong)
    return min(found, key=lambda witness: (len(witness.wrong), not witness.identifies), default=None)


def _image_keys(cells: Sequence[object], known: Collection[str], folder: Path) -> list[str]:
    """Each image's name. A benchmark keeps no name of a copied image, so one that is found goes by its hash.

    It is looked for in `folder` and in the working folder.
    """
    roots = (folder.resolve(), Path.cwd().resolve())

    @cache
    def digest(cell: str) -> str | None:
        for root, inner in product(roots, ("", "images")):
            with suppress(OSError, ValueError):
                file = (root / inner / cell).resolve()
                if file.is_relative_to(root) and file.is_file():
                    return cell_key(sha256_of([file]))
        return None

    keys = zip(cells, map(file_key, cells), strict=True)
    return [key if key in known else digest(cell_text(cell)) or key for cell, key in keys]


def _regrouped(
    column: str, rows: Sequence[Answer], case_of: Mapping[str, str], images: Fact
) -> list[tuple[Answer, str | None]]:
    """The rows that share an image's name though their cases share no image, if the reverse happens too."""
    pairs = [(cell_key(row.other_cells[column]), images[case_of[row.id]]) for row in rows]
    image_of, name_of = dict(pairs), {frozenset(own): name for name, own in pairs}
    if all(name_of[frozenset(own)] == name for name, own in pairs if own):
        return []
    return [(row, None) for row, (name, own) in zip(rows, pairs, strict=True) if own and not own & image_of[name]]


def _headed(column: str, *roles: str) -> bool:
    return any(fold_name(column) in map(fold_name, usual_headers(role)) for role in roles)


def _facts_for(column: str, cells: Sequence[object], known: KnownCases) -> dict[str, Fact]:
    """The facts that the column's header names. Questions and files' names are known under any header."""
    if suggests(column, "run_detail") or suggests(column, "output"):
        return {}
    texts = [cell_text(cell) for cell in cells[:_MOST_SEARCHED]]
    # An importer may have kept "image_organ" as "organ".
    fitting = {word: word not in _IDENTIFYING for word in header_words(column).split()} | {
        "task": _headed(column, "task"),
        "question": _headed(column, "question") or any(len(text.split()) >= _SENTENCE_WORDS for text in texts),
        "image": _headed(column, "image") or suggests(column, "image") or any(split_suffix(t)[1] for t in texts),
        "id": _headed(column, "answer_id"),
        "patient": suggests(column, "patient"),
        fold_name(column): True,
    }
    facts = {name: known.facts[name] for name, fits in fitting.items() if fits and name in known.facts}
    return facts | (known.references if _headed(column, "reference") else {})


def _within(questions: Collection[str], prompt: str) -> bool:
    return any(f" {question} " in f" {prompt} " for question in questions)


def _other_questions(
    odd: Sequence[tuple[Answer, str]],
    owner: Mapping[str, str],
    questions: Fact,
    case_of: Mapping[str, str],
    rows: int,
    *,
    exact: bool,
) -> list[tuple[Answer, str | None]]:
    """The rows whose prompt holds another case's question, if most rows lack their own.

    Under the `exact` header "question", a text that shares few words with the case's question counts too.
    """
    found: list[tuple[Answer, str | None]] = []
    for answer, key in odd[:_MOST_SEARCHED] if 2 * len(odd) > rows else ():
        other = next((case for question, case in owner.items() if _within([question], key)), None)
        words = set(" ".join(questions[case_of[answer.id]]).split())
        if other or (exact and 2 * len(words & set(key.split())) < len(words)):
            found.append((answer, other))
    return found
