import pytest

import overread
from overread.api import importers
from overread.core.plugins import load_plugin, plugin_names
from overread.datasets import Importer, ImportOptions
from overread.errors import InputError


class Called(Exception):
    pass


class CountOptions(ImportOptions):
    least: int = 0
    seed: str = "any"


@pytest.fixture
def received(monkeypatch, tmp_path):
    """The record that a plug-in is called with, when it declares these options and is given those."""

    def read(source, options, writer):
        raise Called(options)

    def call(declared, **given):
        monkeypatch.setattr(importers, "load_plugin", lambda *_: Importer(read, suites=["qa"], options=declared))
        with pytest.raises(Called) as called:
            overread.import_benchmark("counts", tmp_path, out=tmp_path / "out", **given)
        return called.value.args[0]

    return call


def test_a_plugin_gets_its_own_record(received):
    assert received(CountOptions, least="3", seed="x", limit=2) == CountOptions(least=3, seed="x", limit=2)


def test_a_plugin_that_names_its_options_can_read_all_the_released_ones(received):
    options = received(["split", "images"], split="test")
    assert (options.split, options.seed, options.columns, options.task) == ("test", 0, {}, None)
    assert len(options.model_dump()) == 24


@pytest.mark.parametrize("declared", [CountOptions, ["split"], ()])
def test_another_importers_option_is_taken_only_at_its_default(received, declared):
    received(declared, columns={}, aligned=[], strip=False, task=None)
    with pytest.raises(InputError, match='--copy does not apply to the importer "counts"'):
        received(declared, copy_files=True)
    with pytest.raises(InputError, match="--data-range does not apply"):
        received(declared, data_range=2)


def test_an_unknown_option_is_answered_with_the_importers_own(received):
    with pytest.raises(
        InputError, match=r"--lest does not apply.*\. Its options are: suite, name, limit, least, seed\."
    ):
        received(CountOptions, lest=1)


@pytest.mark.parametrize("kind", plugin_names("importer"))
def test_each_option_has_a_help_text(kind):
    assert all(field.description for field in load_plugin("importer", kind).options_type.model_fields.values())
