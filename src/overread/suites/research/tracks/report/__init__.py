"""The report track: one radiology report for all the views of a study."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field, JsonValue

from overread.core.files import Files
from overread.core.panel import Panel
from overread.core.records import Record
from overread.core.score import Key, Metric, Pool, Tally, Totals
from overread.core.texts import text_of
from overread.errors import InputError, Unavailable
from overread.metrics.findings import finding_f1, findings_section, read_findings
from overread.metrics.generation import Meteor, bleu_counts, bleu_scores, coco_words, meteor_score, rouge_l
from overread.metrics.report_models import CheXbert, OriginalRadGraph, RadGraph, micro_scores
from overread.suites.research.tracks import Outputs, Predictor, ScoredCase, Shortcut, Track, TrackTruth, stored_picture
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.tracks.report.published import (
    LIGHTWEIGHT_PARTS,
    SEVEN_PARTS,
    RatingThresholds,
    StagedReport,
    score_reports,
    scored_part,
    valid_text,
)
from overread.suites.research.tracks.shortcut import by_guessed_kind, picture_features
from overread.suites.research.types import ResearchItem

REPORT, MANIFEST = "report.txt", "manifest.json"

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x84\x86-\x9f]")
_FILLER = " As described in the findings."
_Sums = Mapping[str, Sequence[float]]
# The scored part of a submitted report, and its reference.
_Texts = tuple[str, str]
_Scorer = Callable[[Sequence[_Texts]], list[list[float]]]
SCORERS: dict[str, Callable[..., _Scorer]] = {"meteor": Meteor, "chexbert": CheXbert, "radgraph": RadGraph}
# The part of a case's numbers that each pooled metric needs.
_PARTS = {"bleu": "bleu", "bleu_4": "bleu", "meteor": "meteor"} | dict.fromkeys(
    ("chexbert_precision", "chexbert_recall", "chexbert_f1"), "chexbert"
)
# Every candidate for a fixed report is compared with every reference, so a large cohort is sampled.
_CANDIDATES, _REFERENCES = 100, 500


class ReportParameters(Record):
    """The limits of a valid report and the settings of the published figures, with AutoMedBench's defaults."""

    min_chars: int = Field(default=40, ge=0, le=100_000)
    max_chars: int = Field(default=8000, gt=0, le=100_000)
    min_letters: int = Field(default=20, ge=0, le=100_000)
    published_backend: str | None = Field(default=None, description='"lightweight" holds whatever scorers are on.')
    published_weights: dict[str, float] | None = Field(default=None, description="A staged task's, by part.")
    rating_thresholds: RatingThresholds | None = None

    def problem(self, report: str) -> str:
        """Why `report` is not valid, or "" if it is."""
        if control := _CONTROL.search(report):
            return f"holds the control character U+{ord(control[0]):04X}"
        if not self.min_chars <= len(report) <= self.max_chars:
            return f"has {len(report)} characters, but needs {self.min_chars} to {self.max_chars}"
        if (letters := sum(map(str.isalpha, report))) < self.min_letters:
            return f"has {letters} letters, but needs {self.min_letters}"
        return "" if any(map(str.isalnum, findings_section(report))) else "holds no words beyond its headings"

    def report_with(self, findings: str) -> str:
        """A report that is scored as `findings`. If they are too short, an unscored section makes up the length."""
        report = findings
        if self._is_short(report):
            report = f"FINDINGS: {findings}\nIMPRESSION:"
        while self._is_short(report):
            report += _FILLER
        return report

    def _is_short(self, report: str) -> bool:
        return len(report) < self.min_chars or sum(map(str.isalpha, report)) < self.min_letters


class ReportTruth(TrackTruth):
    findings: str = Field(min_length=1, description="The scored part of the reference report.")
    staged: StagedReport | None = None


def normalise_report(text: str) -> str:
    """Give each accented letter and each line ending one spelling."""
    return "\n".join(unicodedata.normalize("NFC", text).replace("\r\n", "\n").split("\r")).strip()


def _read_report(path: Path | None, limits: ReportParameters) -> tuple[str, str]:
    """The scored part of a submitted file, or nothing and the reason why it is invalid."""
    if path is None:
        return "", f"{REPORT} is missing"
    most = 8 * limits.max_chars + 1024
    try:
        with path.open("rb") as stream:
            content = stream.read(most + 1)
        if len(content) > most:
            return "", f"{REPORT} has more than {limits.max_chars} characters"
        report = normalise_report(content.decode("utf-8-sig"))
    except OSError as error:
        return "", f"{REPORT} cannot be read ({error.strerror})"
    except UnicodeDecodeError as error:
        return "", f"{REPORT} is not UTF-8 text (byte {error.start})"
    problem = limits.problem(report)
    return ("", f"{REPORT} {problem}") if problem else (findings_section(report), "")


def _lightweight(finding_f1: float, rouge_l: float) -> float:
    return (7 * finding_f1 + 3 * rouge_l) / 10


def _seven_metric_score(sums: _Sums) -> float:
    means = (sums[part][0] / sums["valid"][0] for part in ("rouge_l", "radgraph"))
    return math.fsum([_bleu(sums), meteor_score(sums["meteor"]), *means, *micro_scores(sums["chexbert"])]) / 7


def _tally(repeat: int, parts: _Sums) -> Tally:
    """One report's counts for the corpus metrics. `parts` is empty for a report that is not valid."""
    counted = {"cases": [1.0], "valid": [float(bool(parts))], **parts}
    return [((str(repeat), part, f"{n:02}"), float(x)) for part, xs in counted.items() for n, x in enumerate(xs)]


def _pooled(formula: Callable[[_Sums], float]) -> Pool:
    """A corpus metric: `formula` on each repeat's valid reports, multiplied by their share of the cases.

    So a missing report counts as zero, where the formula alone could reward leaving out a bad one.
    """

    def pool(keys: Sequence[Key]) -> Callable[[Totals], float]:
        repeats: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, (repeat, part, _) in enumerate(keys):
            repeats[repeat][part].append(position)

        def value(totals: Totals) -> float:
            sums = [{part: totals[at].tolist() for part, at in parts.items()} for parts in repeats.values()]
            scores = [
                formula(s) * s["valid"][0] / s["cases"][0] if s["valid"][0] else 0.0 for s in sums if s["cases"][0]
            ]
            return float(sum(scores) / len(scores)) if scores else math.nan

        return value

    return pool


def _bleu(sums: _Sums) -> float:
    return sum(bleu_scores(sums["bleu"])) / 4


def _chexbert(position: int, key: str, name: str) -> Metric:
    pool = _pooled(lambda sums: micro_scores(sums["chexbert"])[position])
    return Metric(f"chexbert_{key}", f"CheXbert {name}", f"Micro {name} over CheXbert's 14 labels.", pool)


_LIGHTWEIGHT = Metric(
    "task",
    "Task (lightweight)",
    "The lightweight score: 0.7 × finding F1 + 0.3 × ROUGE-L. It is not comparable with the seven-metric score.",
)
_SEVEN = Metric(
    "task",
    "Task (seven metrics)",
    "Mean of BLEU, METEOR, ROUGE-L, RadGraph F1, and CheXbert precision, recall and F1.",
    _pooled(_seven_metric_score),
)
_ALWAYS = (
    Metric(
        "finding_f1",
        "Finding F1",
        "Mean F1 of the chest findings that each report asserts, read by rules for negation and uncertainty.",
    ),
    Metric("bleu", "BLEU", "Mean of corpus BLEU-1 to BLEU-4, by the COCO caption scorer's formula.", _pooled(_bleu)),
    Metric("bleu_4", "BLEU-4", "Corpus BLEU-4, by the same formula.", _pooled(lambda s: bleu_scores(s["bleu"])[3])),
    Metric("rouge_l", "ROUGE-L", "Mean F-measure (β = 1.2) of the longest common subsequence of words."),
)
_OPTIONAL = {
    "meteor": [Metric("meteor", "METEOR", "Corpus METEOR 1.5.", _pooled(lambda sums: meteor_score(sums["meteor"])))],
    "chexbert": [_chexbert(0, "precision", "precision"), _chexbert(1, "recall", "recall"), _chexbert(2, "f1", "F1")],
    "radgraph": [Metric("radgraph_f1", "RadGraph F1", "Mean partial reward of F1RadGraph, with RadGraph-XL.")],
}


class ReportTrack(Track):
    name = "report"
    parameters_type = ReportParameters
    parameters: ReportParameters
    optional_scorers = SCORERS
    folder = "agent_outputs"
    outputs = (REPORT,)
    baseline_method = (
        "Thresholded lung fields give the heart's width and the lungs' symmetry, which fill in a template."
    )

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        """A scorer is named as NAME, or as NAME=FOLDER with the folder of its weights."""
        named = (scorer.partition("=") for scorer in scorers)
        folders = {name: [Path(folder)] if folder else [] for name, _, folder in named}
        super().__init__(parameters, list(folders))
        if folders.get("meteor"):
            raise InputError("METEOR has no weights, so it takes no folder", fix="Write --scorer meteor.")
        self._scorers = {name: make(*folders[name]) for name, make in SCORERS.items() if name in folders}
        self._all_seven = len(self._scorers) == len(SCORERS)
        seven = self._all_seven and self.parameters.published_backend != "lightweight"
        self._published_scorers: dict[str, _Scorer] = {}
        if seven:
            self._published_scorers["original_radgraph"] = OriginalRadGraph(*folders["radgraph"])
            self._published_scorers["meteor_with_bars"] = lambda pairs: Meteor(keep_bars=True)(pairs)
        self.published_metrics = SEVEN_PARTS if seven else LIGHTWEIGHT_PARTS
        self._scorer_results: dict[tuple[str, _Texts], list[float]] = {}
        optional = (metric for name in self._scorers for metric in _OPTIONAL[name])
        self.metrics = (_SEVEN if self._all_seven else _LIGHTWEIGHT, *_ALWAYS, *optional)

    def load_scorers(self) -> None:
        try:
            for scorer in self._scorers.values():
                scorer([])
        except Unavailable as error:
            raise InputError(error.detail) from error

    def score(
        self, items: Sequence[ResearchItem], outputs: Sequence[Outputs], files: Files, repeat: int
    ) -> list[ScoredCase]:
        for name in self._scorers:
            read = (self._read(item, given) for item, given in zip(items, outputs, strict=True))
            self._compare(name, [pair for pair, problem in read if not problem])
        return super().score(items, outputs, files, repeat)

    def _compare(self, name: str, pairs: Sequence[_Texts]) -> list[list[float]]:
        """Each optional scorer gets its reports in one batch and never twice, as METEOR takes seconds to start."""
        if new := [pair for pair in dict.fromkeys(pairs) if (name, pair) not in self._scorer_results]:
            spaced = [(" ".join(coco_words(said)), " ".join(coco_words(true))) for said, true in new]
            rows = (self._scorers | self._published_scorers)[name](spaced if name.startswith("meteor") else new)
            self._scorer_results |= {(name, pair): rows[position] for position, pair in enumerate(new)}
        return [self._scorer_results[name, pair] for pair in pairs]

    def _read(self, item: ResearchItem, outputs: Outputs) -> tuple[_Texts, str]:
        said, problem = _read_report(outputs.get(REPORT), self.parameters)
        return (said, ReportTruth.of(item).findings), problem

    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        pair, problem = self._read(item, outputs)
        said, true = pair
        words, expected = coco_words(said), coco_words(true)
        f1 = 0.0 if problem else finding_f1(read_findings(said), read_findings(true))
        rouge = rouge_l(words, expected)
        parts: _Sums = {}
        if not problem:
            optional = {name: self._scorer_results[name, pair] for name in self._scorers}
            parts = {"bleu": bleu_counts(words, expected), "rouge_l": [rouge], **optional}
        values: dict[str, float | Tally] = {
            "task": _tally(repeat, parts) if self._all_seven else _lightweight(f1, rouge),
            "finding_f1": f1,
            "rouge_l": rouge,
        }
        for metric in self.metrics:
            if part := _PARTS.get(metric.key):
                values[metric.key] = _tally(repeat, {part: parts[part]} if parts else {})
        if "radgraph" in self._scorers:
            values["radgraph_f1"] = parts["radgraph"][0] if parts else 0.0
        notes = {"parts": parts, "lightweight": _lightweight(f1, rouge_l(words, expected, beta=1.0))}
        return ScoredCase(values, problem=problem, answer=said, expected=true, notes=notes)

    def published(self, cases: Sequence[ScoredCase]) -> float:
        if not cases or any(case.problem for case in cases):
            return 0.0
        if not self._all_seven:
            return float(np.mean([case.notes["lightweight"] for case in cases]))
        parts = [case.notes["parts"] for case in cases]
        sums = {part: np.sum([case[part] for case in parts], axis=0).tolist() for part in parts[0]}
        return _seven_metric_score({**sums, "valid": [len(cases)]})

    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        task, truths = self.parameters, map(ReportTruth.of, cohort.items)
        limits = task.min_chars, task.max_chars, task.min_letters
        return score_reports(
            [valid_text(outputs.get(REPORT), *limits) for outputs in cohort.outputs],
            [truth.staged or StagedReport(findings=scored_part(truth.findings)) for truth in truths],
            task.published_weights or {},
            task.rating_thresholds or RatingThresholds(),
            self._compare if self._published_scorers else None,
        )

    def published_notes(self) -> list[str]:
        lightweight = (
            "Task as published is AutoMedBench's lightweight score. Its paper reports the mean of seven metrics, "
            "which needs --scorer meteor, chexbert and radgraph."
        )
        return [] if self._all_seven or self.parameters.published_backend == "lightweight" else [lightweight]

    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]:
        distinct = len({case.answer for case in valid})
        if distinct == 1 < len({case.expected for case in valid}):
            return False, f"all {len(valid)} reports are the same text"
        return True, f"{len(valid)} valid reports hold {distinct} different texts"

    def oracle(self, files: Files) -> Predictor:
        return lambda item: self._write(ReportTruth.of(item).findings, item)

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        references = [ReportTruth.of(item).findings for item in items]
        texts = _best_fixed_reports(references, text_of(__package__, "normal.txt"))
        about = "One report for every study: a normal template, or the scored reference that best fits all of them."
        return [partial(self._write, text) for text in texts], about

    def shortcut(self, items: Sequence[ResearchItem], files: Files) -> Shortcut | None:
        features = [picture_features(item, files) for item in items]
        kinds = [frozenset(read_findings(ReportTruth.of(item).findings)) for item in items]
        return by_guessed_kind(items, features, kinds, lambda alike: self.blind(alike, files)[0][0], "the findings")

    def _write(self, findings: str, item: ResearchItem) -> dict[str, bytes]:
        return {REPORT: self.parameters.report_with(findings).encode()}

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        pictures = [stored_picture(files, name, shown) for shown, name in sorted(item.case.files.items())]
        return Panel("Write the findings of this study.", pictures)


def _best_fixed_reports(references: Sequence[str], normal: str) -> list[str]:
    """`normal`, and the texts that score best against all references: by lightweight score, finding F1 and ROUGE-L."""
    candidates = [normal, *_sample(references, _CANDIDATES)]
    expected = [(read_findings(text), coco_words(text)) for text in _sample(references, _REFERENCES)]
    scores = []
    for candidate in candidates:
        findings, words = read_findings(candidate), coco_words(candidate)
        f1 = sum(finding_f1(findings, true) for true, _ in expected)
        rouge = sum(rouge_l(words, true) for _, true in expected)
        scores.append((_lightweight(f1, rouge), f1, rouge))
    return list(dict.fromkeys([*(candidates[best] for best in np.argmax(scores, axis=0)), normal]))


def _sample(texts: Sequence[str], most: int) -> Sequence[str]:
    return texts[:: len(texts) // most + 1]


TRACK = ReportTrack
