"""A case as a person reads it: the brief as a form, and the form's entries as an agent's submission."""

from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from overread.core.reading import (
    EnteredMark,
    FormEntries,
    FormEvidence,
    FormMeasure,
    FormOption,
    FormQuestion,
    ReadingForm,
)
from overread.core.texts import data_of, text_of
from overread.errors import InputError
from overread.metrics.recist import COMPLETE
from overread.suites.study.findings.entries import AXIS_LETTERS, POINT_KEYS
from overread.suites.study.image_kind import ImageKind
from overread.suites.study.options import StudyOptions
from overread.suites.study.response import SUMS
from overread.suites.study.types import RESPONSE, EvidenceField, StudyCase, StudySettings

_YES_NO = (FormOption(value="YES", label="Yes"), FormOption(value="NO", label="No"))


class StudyForm:
    """One case's form. It tells what `brief.jinja` tells an agent, and no more. `settings` are those of this case."""

    def __init__(
        self,
        case: StudyCase,
        image_kind: ImageKind,
        settings: StudySettings,
        options: StudyOptions,
        *,
        cue: Sequence[float],
        outlined: bool,
    ) -> None:
        self._case = case
        self._image_kind = image_kind
        self._settings = settings
        self._cue = cue
        self._asks_for_point = settings.asks_for_point(outlined=outlined)
        self._most_points = 1 if settings.kind == "volumes" else options.max_points
        self._words = data_of(__package__, "reading.toml")

    def form(self) -> ReadingForm:
        cue: dict[str, JsonValue] = {"cue": list(self._cue)} if self._cue else {}
        sums = self._words["sums"] if self._settings.recist else {}
        return ReadingForm(
            viewer=self._settings.kind,
            images=self._image_kind.page_images(self._case) | cue,
            information=tuple(self._information()),
            questions=tuple(self._questions()),
            measures=tuple(FormMeasure(key=key, label=label, unit="mm") for key, label in sums.items()),
            evidence=self._evidence(),
        )

    def submission(self, entries: FormEntries) -> dict[str, object]:
        """Each option goes under its question's key, so that its words are never searched for a letter or a point."""
        self._check(entries)
        settings, given = self._settings, entries.answers
        submission: dict[str, object] = {
            "answer": {q.key: given[q.key] for q in settings.questions if given.get(q.key)}
        }
        if fields := {field.key: said for field in settings.fields if (said := given.get(_key_of(field)))}:
            submission["evidence"] = fields
        elif settings.findings:
            submission["findings"] = [self._finding(mark) for mark in entries.marks]
        elif self._asks_for_point and entries.marks:
            submission["evidence"] = self._image_kind.evidence_for([mark.point for mark in entries.marks])
        sums = {key: entries.measures[key] for key in self._words["sums"] if key in entries.measures}
        return submission | ({SUMS: sums} if settings.recist and sums else {})

    def _information(self) -> Iterator[tuple[str, str]]:
        case, settings, headings = self._case, self._settings, self._words["headings"]
        if settings.context:
            yield headings["context"], settings.context
        yield from case.shown.items()
        if any(series.prior for series in case.series):
            yield headings["follow_up"], text_of(__package__, "follow_up.jinja", case=case, settings=settings)
        if self._cue:
            cue = self._words["cue"]["findings" if settings.findings else "point"]
            yield headings["cue"], cue.format(series=case.evidence_series)

    def _questions(self) -> Iterator[FormQuestion]:
        for question in self._settings.questions:
            options = tuple(FormOption(value=option, label=question.worded(option)) for option in question.options)
            yield FormQuestion(key=question.key, text=question.text, options=options)
        for field in self._settings.fields:
            yield FormQuestion(key=_key_of(field), text=self._words["field"].format(field.text), options=_YES_NO)

    def _evidence(self) -> FormEvidence | None:
        settings, rules = self._settings, self._settings.findings
        if not (rules or self._asks_for_point):
            return None
        most = rules.max_marks if rules else self._most_points
        responds_first = settings.recist and settings.questions[0].key == RESPONSE
        return FormEvidence(
            kind="findings" if rules else "points",
            instructions=text_of(__package__, "reading.jinja", case=self._case, settings=settings, most=most),
            most=most,
            sized=bool(rules),
            negative=(*settings.negative, *([COMPLETE] if responds_first else [])),
        )

    def _finding(self, mark: EnteredMark) -> dict[str, object]:
        """The ratings 1 to 5 are spread evenly over 0 to 1. What the reader left out is left out."""
        confidence = None if mark.confidence is None else (mark.confidence - 1) / 4
        finding = {
            POINT_KEYS[self._settings.kind]: mark.point,
            "diameter_mm": mark.diameter_mm,
            "confidence": confidence,
        }
        return {key: value for key, value in finding.items() if value is not None}

    def _check(self, entries: FormEntries) -> None:
        """Refuse entries that the form cannot have made, since they could not be read as they were meant."""
        for question in self._questions():
            if (said := entries.answers.get(question.key)) and said not in {each.value for each in question.options}:
                raise InputError(f'"{said}" is not an option of "{question.text}"', fix="Choose one of its options.")
        axes = len(AXIS_LETTERS[self._settings.kind])
        if any(len(mark.point) != axes for mark in entries.marks):
            raise InputError(f"a mark in this case needs {axes} coordinates", fix="Remove it, and mark again.")
        if self._asks_for_point and len(entries.marks) > self._most_points:
            problem = f"there are {len(entries.marks)} marks, and this case takes {self._most_points}"
            raise InputError(problem, fix="Remove the others.")


def _key_of(field: EvidenceField) -> str:
    """The key of a yes/no field among the form's questions, where it cannot be that of another."""
    return f"evidence.{field.key}"
