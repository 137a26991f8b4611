"""A study in its viewer, or on Track C its montages alone."""

from overread.core.files import Files
from overread.core.scene import Observation, Scene
from overread.core.texts import text_of
from overread.suites.study.answers import yes_no_form
from overread.suites.study.medium import Medium
from overread.suites.study.operations import operation_tools
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyCase, StudySettings


class StudyScene(Scene):
    def __init__(
        self, case: StudyCase, public: Files, medium: Medium, settings: StudySettings, options: StudyOptions
    ) -> None:
        self._case = case
        self._settings = settings
        self._options = options
        self._viewer = medium.viewer(case, public, options)
        self.tools = () if options.track == "C" else self._viewer.tools()
        if options.track == "B":
            self.tools = [*self.tools, *operation_tools(self._viewer, options)]
        keys = tuple(field.key for field in settings.fields)
        self.submission = yes_no_form(keys) if keys else medium.submission

    def brief(self) -> Observation:
        shown = self._viewer.montages() if self._options.track == "C" else self._viewer.opening_view()
        case, settings = self._case, self._settings
        text = text_of(
            __package__, "brief.jinja", case=case, settings=settings, options=self._options, shown=shown.text
        )
        facts = {
            "kind": settings.kind,
            "question": settings.questions[0].text,
            "options": settings.questions[0].options,
            "questions": {question.key: question.options for question in settings.questions},
            "fields": [field.key for field in settings.fields],
            "negative": settings.negative,
            "evidence_series": case.evidence_series,
            "max_points": self._options.max_points,
        }
        return Observation(text, shown.frames, {**facts, **shown.data})

    def close(self) -> None:
        self._viewer.close()
