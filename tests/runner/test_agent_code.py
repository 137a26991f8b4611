import json
import shutil
import sys
from pathlib import Path

import pytest

import overread
from overread import InputError, Pace
from tests.support.benchmarks import yes_no_benchmark

HOW_IT_IMPORTS = {
    "at the top": "from kit.words import WORD\ndef play(env): env.submit(WORD)",
    "through another": "import kit.relay\ndef play(env): env.submit(kit.relay.word())",
    "lazily": "def play(env):\n    from kit import words\n    env.submit(words.WORD)",
    "by a computed name": "import importlib\ndef play(env): env.submit(importlib.import_module('kit.' + 'words').WORD)",
    "once, by name": "WORD = __import__('importlib').import_module('kit.words').WORD\ndef play(env): env.submit(WORD)",
    "from a folder that it adds": (
        "import sys\ndef play(env):\n    sys.path.append('kit')\n    import words\n    env.submit(words.WORD)"
    ),
    "as an object": "import kit.words\nclass A:\n    def __call__(s, env): env.submit(kit.words.WORD)\nplay = A()",
}


@pytest.fixture
def afresh(tmp_path, monkeypatch):
    """Runs the agent in `tmp_path` as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/words.py").write_text("WORD = 'yes'")
    (tmp_path / "kit/relay.py").write_text("def word():\n    from .words import WORD\n    return WORD")
    (tmp_path / "kit/unused.py").write_text("")
    bench, path = yes_no_benchmark(tmp_path, 3), list(sys.path)

    def run(**arguments):
        try:
            return overread.run(bench, out=tmp_path / "run", agent="my_agent:play", **arguments)
        finally:
            sys.path[:] = path
            sys.path_importer_cache.pop("kit", None)
            for name in ("my_agent", "kit", "kit.words", "kit.relay", "words"):
                sys.modules.pop(name, None)
            overread.agents.own_modules._imported_by.clear()

    return run


@pytest.mark.parametrize("how", HOW_IT_IMPORTS)
def test_an_edit_to_an_imported_module_stops_the_resume_until_it_is_undone(tmp_path, afresh, how):
    (tmp_path / "my_agent.py").write_text(HOW_IT_IMPORTS[how])
    first = afresh()
    assert first.metrics["accuracy"].value == pytest.approx(2 / 3)
    (lost := next((tmp_path / "run/episodes").iterdir())).unlink()
    (tmp_path / "kit/words.py").write_text("WORD = 'no'")
    with pytest.raises(InputError, match=r"content has changed.*words"):
        afresh()
    assert not lost.exists()
    (tmp_path / "kit/words.py").write_text("WORD = 'yes'")
    (tmp_path / "kit/unused.py").write_text("EDITED = True")
    assert afresh() == first


def test_workers_record_what_the_agent_imports(tmp_path, afresh):
    (tmp_path / "my_agent.py").write_text(HOW_IT_IMPORTS["by a computed name"])
    afresh(pace=Pace(workers=1))
    (tmp_path / "kit/words.py").write_text("WORD = 'no'")
    with pytest.raises(InputError, match=r"kit\.words"):
        afresh()


def test_a_run_without_a_list_of_modules_resumes_and_a_deleted_module_is_a_change(tmp_path, afresh):
    (tmp_path / "my_agent.py").write_text(HOW_IT_IMPORTS["lazily"])
    first = afresh()
    (tmp_path / "run/agent-modules.json").unlink()
    assert afresh() == first
    (tmp_path / "kit/words.py").unlink()
    with pytest.raises(InputError, match=r"kit\.words"):
        afresh()


def test_a_released_run_of_one_of_the_demos_agents_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "release/format-1/tools", tmp_path / "tools")
    settings = json.loads((folder / "run/run.json").read_text())["settings"]
    next((folder / "run/episodes").iterdir()).unlink()
    results = overread.run(folder / "bench", out=folder / "run", agent=settings["agent"], options=settings["options"])
    assert results.metrics["answer_match"].value == pytest.approx(2 / 3)
