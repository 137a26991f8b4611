"""The titles by which people know tasks. Ids stay in links, in stored files and in `--json`."""

import re

from overread.core.texts import data_of

# The compiler's ids are a type, then a property after a dot or a number that tells two tasks apart.
_COMPILED_ID = re.compile(r"([a-z_]+?)(?:_(\d+))?(?:\.(.+))?")


def task_title(task: str) -> str:
    """A task's id in plain words: "finding_attribute.shape" is "Finding appearance: shape".

    The title follows from the id alone, so every benchmark and every stored result has one. A name that did not come
    from the compiler keeps its spelling, with spaces for underscores.
    """
    parts, titles = _COMPILED_ID.fullmatch(task), data_of(__package__, "titles.toml")
    if parts and parts[1] in titles:
        kind, number, subject = parts.groups()
        task = titles[kind] + (f" {number}" if number else "") + (f": {subject}" if subject else "")
    return task.replace("_", " ")


def case_name(source_id: str, task: str) -> str:
    """A case's name where its task's title stands beside it. The compiler starts a source id with the task's id."""
    return source_id.removeprefix(f"{task}/")
