"""Telling runs apart: the settings in which they differ, and a label for each."""

import json
from collections import Counter
from collections.abc import Sequence

from overread.reports.stored import StoredRun

_LONGEST_IN_LABEL = 24


def differing_settings(runs: Sequence[StoredRun]) -> dict[str, tuple[str, ...]]:
    """Each run's value of every setting that is not the same in all."""
    settings = [_settings(run) for run in runs]
    names = dict.fromkeys(name for its in settings for name in its)
    values = {name: tuple(_text(its.get(name)) for its in settings) for name in names}
    return {name.replace("_", " "): texts for name, texts in values.items() if len(set(texts)) > 1}


def labels(runs: Sequence[StoredRun]) -> list[str]:
    """The agent's name. Runs of one agent add the settings that differ between them, or else their folders."""
    agents, named = [run.results.agent for run in runs], []
    for run, agent in zip(runs, agents, strict=True):
        twins = [other for other, name in zip(runs, agents, strict=True) if name == agent]
        own = {name: texts[twins.index(run)] for name, texts in differing_settings(twins).items()}
        apart = [f"{name} {text}" for name, text in own.items() if len(text) <= _LONGEST_IN_LABEL]
        named.append(f"{agent} ({', '.join(apart)})" if apart else agent)
    uses = Counter(named)
    return [name if uses[name] == 1 else f"{name} in {run.folder.root}" for name, run in zip(named, runs, strict=True)]


def _settings(run: StoredRun) -> dict[str, object]:
    settings = run.record.settings
    model = settings.model.model_dump(exclude_defaults=True, exclude={"name", "price"}) if settings.model else {}
    # The suite's own record of options also holds the defaults that a run leaves unwritten.
    options = run.plan.suite.options.model_dump(mode="json")
    options = {name: options.get(name, default) for name, default in run.plan.suite.options}
    counts = {"limit": settings.limit, "repeats": settings.repeats, "judge": run.results.judge}
    return {**options, **model, **settings.budget.model_dump(), **counts}


def _text(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
