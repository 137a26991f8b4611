"""`report.html`: one file that opens from disk, with no network."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from overread.core.records import load, load_lines
from overread.core.results import ControlValues, Estimate, Results
from overread.core.score import Metric
from overread.core.suite import RunScores
from overread.errors import InputError
from overread.reports import wording
from overread.reports.cases import Gallery, case_views
from overread.runner.folder import RESULTS, SCORES, RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored

_SIGNATURE = '<meta name="generator" content="Overread">'
_TEMPLATES = Environment(
    loader=PackageLoader("overread.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


@dataclass(frozen=True)
class Line:
    """A metric's row: its estimate between its floor and ceiling."""

    metric: Metric
    estimate: Estimate
    floor: float | None
    ceiling: float | None

    def at(self, value: float) -> float:
        """Where `value` lies on the row's bar, in per cent. A fraction's bar covers at least 0 to 1."""
        shown = (self.estimate.value, self.estimate.low, self.estimate.high, self.floor, self.ceiling)
        known = [0.0, 0.0 if self.metric.unit else 1.0, *(number for number in shown if number is not None)]
        return round(100 * (value - min(known)) / (max(known) - min(known) or 1), 2)

    @property
    def standing(self) -> str:
        """Where the interval lies against the floor, in words."""
        low, high = self.estimate.low, self.estimate.high
        # An interval without width only says that the cases all scored alike, which is no evidence.
        if self.floor is None or low is None or high is None or low == high:
            return ""
        if low <= self.floor <= high:
            return "not distinct from the floor"
        return "better than the floor" if (low > self.floor) == self.metric.higher_is_better else "worse than the floor"


def is_report(path: Path) -> bool:
    """Whether the file may be replaced: Overread wrote it, or it is empty."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return not start or _SIGNATURE.encode() in start


def report_page(runs: Sequence[tuple[RunFolder, Plan]]) -> str:
    gallery = Gallery()
    sections = [_section(folder, plan) for folder, plan in runs]
    for section in sections:
        section["apart"] = _apart(section, sections)
    scored = [(folder, plan, load_lines(Scored, folder.root / SCORES)) for folder, plan in runs]
    cases = [case_views(folder, plan, rows, gallery) for folder, plan, rows in scored]
    by_suite = defaultdict(list)
    for section, (folder, plan, rows) in zip(sections, scored, strict=True):
        if not (results := section["results"]).control:
            groups = {case: item.reference.group for case, item in plan.items.items()}
            tasks = {case: item.reference.task for case, item in plan.items.items()}
            record = folder.record()
            model = record.settings.model and record.settings.model.model_dump(exclude={"base_url", "price"})
            conditions = {"judge": results.judge, "model settings": model, "budget": record.settings.budget}
            scores = [row.score for row in rows if not row.fault]
            by_suite[type(plan.suite)].append(
                RunScores(results.agent, results.benchmark_hash, results.options, scores, groups, conditions, tasks)
            )
    across = [table for suite, its in by_suite.items() if len(its) > 1 for table in suite.across(its).values()]
    style, script = (
        files(__package__).joinpath("templates", name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    return _TEMPLATES.get_template("page.html").render(
        signature=_SIGNATURE,
        sections=sections,
        across=across,
        data={"images": gallery.images, "runs": cases},
        real_images=bool(gallery.images) and not all(section["results"].synthetic for section in sections),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        wording=wording,
    )


def _apart(section: dict[str, Any], sections: Sequence[dict[str, Any]]) -> list[str]:
    """The settings that tell a run from the page's other runs of its agent on its benchmark."""
    title = attrgetter("agent", "benchmark")
    twins = [other["chosen"] for other in sections if title(other["results"]) == title(section["results"])]
    return [
        f"{name.replace('_', ' ')} {value}"
        for name, value in section["chosen"].items()
        if value is not None and any(twin.get(name) != value for twin in twins)
    ]


def _section(folder: RunFolder, plan: Plan) -> dict[str, Any]:
    if not (folder.root / RESULTS).is_file():
        fix = "Repeat its `run` command to finish it, or score what it has with `overread rescore`."
        raise InputError("has no results yet", file=folder.root, fix=fix)
    results, record = load(Results, folder.root / RESULTS), folder.record()

    def lines(estimates: dict[str, Estimate], controls: ControlValues) -> list[Line]:
        metrics = (metric for metric in plan.suite.metrics if metric.key in estimates)
        return [Line(m, estimates[m.key], controls.blind.get(m.key), controls.oracle.get(m.key)) for m in metrics]

    settings, manifest = record.settings, plan.benchmark.manifest
    model = settings.model.model_dump(exclude_defaults=True, exclude={"name"}) if settings.model else {}
    chosen = {
        **model,
        **settings.options,
        **settings.budget.model_dump(),
        "limit": settings.limit,
        "repeats": settings.repeats,
    }
    shown = chosen | {
        "benchmark hash": manifest.digest,
        "data": manifest.provenance.credit,
        "licence": manifest.licence,
    }
    shown |= {"started": record.created, "versions": ", ".join(map(" ".join, record.versions.items()))}
    return {
        "results": results,
        "chosen": chosen,
        "lines": lines(results.metrics, results.controls),
        "tasks": {name: lines(task.metrics, task.controls) for name, task in results.tasks.items()},
        "settings": {name.replace("_", " "): value for name, value in shown.items() if value is not None},
    }
