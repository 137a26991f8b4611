"""A question as a person reads it, and the reply that the scorer takes for what that person entered."""

from overread.core.contract import Assignment
from overread.core.reading import FormEntries, FormEvidence, FormOption, FormQuestion, ReadingForm
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scene import ItemAlteration, box_as_written
from overread.suites.qa.types import LETTERS, QACase

_KEY = "answer"


def reading_form(assignment: Assignment[QACase]) -> ReadingForm:
    case = assignment.cases[0]
    pictures = [
        {"size": list(image.size), "aspect": image.aspect, "frame": image.frame and list(image.frame)}
        for image in case.images
    ]
    information = _cue(case, ItemAlteration.model_validate(assignment.disclosed))
    form = ReadingForm.model_validate(
        {"viewer": "pictures", "images": {"pictures": pictures}, "information": information}
    )
    if case.type != "box":
        question = FormQuestion(key=_KEY, text=case.question, options=_options(case), long=case.type == "text")
        return form.model_copy(update={"questions": (question,)})
    where = "the first image" if len(case.images) > 1 else "the image"
    evidence = FormEvidence(
        kind="box", instructions=f"{case.question}\nDraw one box on {where}, from corner to corner."
    )
    return form.model_copy(update={"evidence": evidence})


def _options(case: QACase) -> tuple[FormOption, ...]:
    """A choice's value is its letter, which the scorer takes for a label even where it is another option's text."""
    if case.type == "yes_no":
        return FormOption(value="yes", label="Yes"), FormOption(value="no", label="No")
    lettered = zip(LETTERS, case.options if case.type == "choice" else (), strict=False)
    return tuple(FormOption(value=letter, label=text) for letter, text in lettered)


def _cue(case: QACase, disclosed: ItemAlteration) -> tuple[tuple[str, str], ...]:
    if not disclosed.cue:
        return ()
    number = len(set(case.first_frames[: disclosed.cue.image + 1]))  # The page counts a clip as one image.
    where = f" on image {number}" if len(set(case.first_frames)) > 1 else ""
    caveat = "The mark says where to look, and does not mean that there is a finding."
    return (("Where to look", f"Look at the point between the four yellow ticks{where}. {caveat}"),)


def entered_submission(assignment: Assignment[QACase], entries: FormEntries, options: QAOptions) -> dict[str, str]:
    """Typed answers go as they were typed, and a box goes in the run's convention."""
    case = assignment.cases[0]
    if case.type != "box":
        return {"answer": entries.answers.get(_KEY, "")}
    if not entries.box:
        return {"answer": ""}
    image = case.images[0]
    x1, y1, x2, y2 = entries.box
    pixels = (x1 * image.width, y1 * image.height, x2 * image.width, y2 * image.height)
    return {"answer": str(list(box_as_written(pixels, image, options)))}
