"""What a reader is told after the practice case."""

from overread.core.episode import Episode
from overread.core.reading import ReadingForm
from overread.reading.case import TEXTS
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import VerdictCache, score_episode

_SAID = TEXTS["feedback"]


def feedback(practice: Plan, scratch: RunFolder, episode: Episode, form: ReadingForm) -> list[str]:
    """Score the practice case as a real one is scored, and put the result and the rule of evidence into sentences."""
    [row] = score_episode(practice, practice.episodes[0], episode, VerdictCache(scratch, None), scratch.artefacts)
    score, sentences = row.score, [_SAID["opening"]]
    if not row.fault:
        if form.questions:
            right = score.values.get("task", score.values.get("accuracy")) == 1
            sentences.append(_SAID["right" if right else "wrong"].format(expected=score.expected))
        if isinstance(overlap := score.values.get("iou"), float):
            sentences.append(_SAID["overlap"].format(overlap=overlap))
        for check in score.checks:
            if name := _SAID["checks"].get(check.name):
                sentences.append(_SAID["check"].format(name=name, detail=check.detail.rstrip(".")))
        sentences.append(_SAID["passed" if score.passed else "failed"])
    if form.evidence:
        sentences.append(_SAID["rules"][form.evidence.kind])
    return [*sentences, _SAID["closing"]]
