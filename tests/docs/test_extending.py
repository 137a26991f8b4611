import json
import re
import shlex
import tomllib
from pathlib import Path

from overread.core import Suite
from tests.support.benchmarks import write_image
from tests.support.server import MODEL

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")


def blocks(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S))


def install(site):
    """Lay the example out as an installer would."""
    (metadata := site / "counting-1.dist-info").mkdir(parents=True)
    (site / "counting.py").write_text(blocks("python"))
    (metadata / "METADATA").write_text("Name: counting\nVersion: 1\n")
    groups = tomllib.loads(blocks("toml"))["project"]["entry-points"]
    lines = (f"[{group}]\n{name} = {value}\n" for group, points in groups.items() for name, value in points.items())
    (metadata / "entry_points.txt").write_text("".join(lines))
    return site


def test_the_worked_importer_and_suite_run(cli, server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install(tmp_path / "site"))
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{write_image(tmp_path / f'{name}.png', ord(name)).name},{count}\n"
        for name, count in zip("abcd", "2235", strict=True)
    ]
    Path("spots.csv").write_text("image,count\n" + "".join(rows))
    server.script = lambda request: "5"
    with_a_model = f"overread run bench --model {MODEL} --base-url {server.url} --out model"
    for line in [*blocks("sh").splitlines(), with_a_model, "overread compare run model"]:
        done = cli(*shlex.split(line)[1:])
        assert done.exit_code == 0, done.output
    results = json.loads(Path("model/results.json").read_text())
    assert results["metrics"]["exact"]["value"] == 0.25 and all(request.images for request in server.requests)
    assert results["controls"] == {"oracle": {"exact": 1}, "blind": {"exact": 0.5}}


def test_the_table_has_every_hook_and_no_other():
    rows = re.findall(r"^\| (`.*?) \|", PAGE.split("## The hooks")[1], re.M)
    hooks = {name for name in [*vars(Suite), *Suite.__annotations__] if not name.startswith("_")}
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == hooks
