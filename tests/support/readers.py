"""Scripted readers. They exist only in tests."""

import json
import shutil


def as_person(run, name=None, *, seconds=lambda n: 30.0, confidence=None):
    """Mark a finished run as a person's. With `name`, a copy beside it is marked instead."""
    if name:
        run = shutil.copytree(run, run.with_name(name))
    _edit(run / "run.json", lambda record: record["settings"].update(human=True, agent=run.name))
    _edit(run / "results.json", lambda results: results.update(human=True, agent=run.name))
    for n, path in enumerate(sorted((run / "episodes").glob("*.json"))):
        _edit(path, lambda episode, n=n: episode.update(seconds=seconds(n), confidence=confidence))
    return run


def _edit(path, change):
    content = json.loads(path.read_text("utf-8"))
    change(content)
    path.write_text(json.dumps(content), "utf-8")
