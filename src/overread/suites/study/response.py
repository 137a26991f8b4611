"""RECIST's sums of diameters in an answer: their form, reading and score. The category is an ordinary question."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache

from pydantic import BaseModel, create_model

from overread.core.records import Record
from overread.core.score import Metric, Score
from overread.core.texts import data_of
from overread.metrics.answers import strip_reasoning
from overread.metrics.answers.markup import plain
from overread.metrics.answers.statements import MAX_REPLY_CHARACTERS
from overread.metrics.recist import Sums, sums_error_mm
from overread.metrics.shortcuts import evenly
from overread.suites.study.positions import SIGNED, UNIT, coordinates
from overread.suites.study.replies import flattened, parts_of
from overread.suites.study.types import StudyItem, StudyQuestion, StudyReference, SumOfDiameters

SUMS = "sum_of_diameters_mm"
SUMS_ERROR = Metric(
    "sum_of_diameters_error_mm",
    "Sum of diameters error",
    "Mean error of the two RECIST sums. A missing one costs the larger true sum, and none costs more.",
    unit="mm",
    higher_is_better=False,
    best=0.0,
)

_LABELLED = re.compile(
    r"""\bsums?[_ ]of[_ ]diameters(?:_mm| \(mm\))?["']? ?[:=]"""
    r"(.{0,200}(?:\n\W{0,12}(?:prior|current)\b.{0,60}){0,2})",
    re.I,
)
_SUM = re.compile(
    rf"""\b(prior|current)["']? ?[:=]? ?["']?((?>{SIGNED}(?: ?{UNIT})?))(?! ?[-/–+×x] ?\d|,\d| (?:or|to) \d|[a-z%])""",
    re.I,
)
_MOST_CANDIDATES = 200


def response_question() -> StudyQuestion:
    return StudyQuestion.model_validate(data_of(__package__, "response.toml"))


@cache
def with_sums(form: type[BaseModel]) -> type[BaseModel]:
    """The arguments of `submit`, with the sums added."""
    sums = create_model("Sums", __base__=Record, prior=(float | None, None), current=(float | None, None))
    return create_model(form.__name__, __base__=form, sum_of_diameters_mm=(sums | None, None))


def read_sums(submission: Mapping[str, object]) -> tuple[float | None, float | None]:
    """The earlier and the later sum, from a field, from the reply's JSON object, or from its last labelled line."""
    given = flattened(submission)
    stated, answer = given.get(SUMS), given.get("answer")
    if stated is None and isinstance(answer, str) and len(answer) <= MAX_REPLY_CHARACTERS:
        stated = parts_of(answer, ("answer", SUMS)).values.get(SUMS)
        if stated is None:
            stated = next(reversed(_LABELLED.findall(plain(strip_reasoning(answer)))), None)
    pairs = stated.items() if isinstance(stated, Mapping) else _SUM.findall(stated) if isinstance(stated, str) else ()
    prior, current = ({_length(value) for key, value in pairs if str(key).casefold() == name} for name in Sums._fields)
    # Two different values for one sum are no answer.
    return prior.pop() if len(prior) == 1 else None, current.pop() if len(current) == 1 else None


def _length(written: object) -> float | None:
    return next((length for length in coordinates([written], "r") if length >= 0), None)


def scored_sums(score: Score, submission: Mapping[str, object] | None, reference: StudyReference) -> Score:
    """The score with the error of the sums, where the reference has them."""
    if (truth := reference.sum_of_diameters_mm) is None:
        return score
    try:
        said = read_sums(submission or {})
    except RecursionError:
        said = (None, None)
    true = Sums(truth.prior, truth.current)
    return score.model_copy(
        update={
            "values": score.values | {SUMS_ERROR.key: sums_error_mm(true, *said)},
            "answer": ", ".join(filter(None, [score.answer, _described(said)])),
            "expected": f"{score.expected}, {_described(true)}",
        }
    )


def _described(sums: Sequence[float | None]) -> str:
    prior, current = ("none" if each is None else f"{each:.1f} mm" for each in sums)
    return "" if prior == current == "none" else f"sums {prior} then {current}"


def true_sums(reference: StudyReference) -> dict[str, object]:
    """The oracle's further fields of a submission."""
    return {SUMS: reference.sum_of_diameters_mm.model_dump()} if reference.sum_of_diameters_mm else {}


def blind_sums(items: Sequence[StudyItem]) -> dict[str, object]:
    """The same for a blind policy: the one pair of sums that errs least over all cases.

    A sum of capped absolute errors is least at one of the true values.
    """
    stored = (item.reference.sum_of_diameters_mm for item in items)
    truths = [Sums(each.prior, each.current) for each in stored if each]
    if not truths:
        return {}
    priors, currents = (evenly(sorted(set(values)), _MOST_CANDIDATES) for values in zip(*truths, strict=True))
    prior = min(priors, key=lambda said: math.fsum(sums_error_mm(truth, said, None) for truth in truths))
    current = min(currents, key=lambda said: math.fsum(sums_error_mm(truth, None, said) for truth in truths))
    return {SUMS: SumOfDiameters(prior=prior, current=current).model_dump()}
