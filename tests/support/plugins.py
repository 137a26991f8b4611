"""Installing the plug-in that a page of the docs teaches."""

import re
import shlex
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.benchmarks import write_image


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S))


@contextmanager
def counting_plugin(page, folder, more=""):
    """Lay the page's example out as an installer would, with `more` code, and work in a folder with `spots.csv`."""
    (metadata := folder / "site/counting-1.dist-info").mkdir(parents=True)
    (folder / "site/counting.py").write_text(f"{blocks(page, 'python')}\n{more}")
    (metadata / "METADATA").write_text("Name: counting\nVersion: 1\n")
    groups = tomllib.loads(blocks(page, "toml"))["project"]["entry-points"]
    lines = (f"[{group}]\n{name} = {value}\n" for group, points in groups.items() for name, value in points.items())
    (metadata / "entry_points.txt").write_text("".join(lines))
    counts = {"a": 2, "b": 2, "c": 3, "d": 5, "e": 40}
    rows = [f"{write_image(folder / f'{name}.png', ord(name)).name},{count}\n" for name, count in counts.items()]
    Path(folder, "spots.csv").write_text("image,count\n" + "".join(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        patch.chdir(folder)
        try:
            yield
        finally:
            sys.modules.pop("counting", None)


def run_lines(cli, *lines):
    for line in lines:
        done = cli(*shlex.split(line)[1:])
        assert done.exit_code == 0, done.output
