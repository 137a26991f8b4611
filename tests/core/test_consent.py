import os

import pytest

import overread
from overread import InputError
from overread.core.benchmark import Benchmark, Description, Provenance
from overread.core.writer import writing
from tests.support.benchmarks import write_image, yes_no_benchmark


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Switch to a user who has records of their own, or who has none yet."""

    def switch(name, *, has_records):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / name))
        if has_records:
            in_place(tmp_path / f"{name}-own")

    return switch


def in_place(folder):
    with writing(folder / "bench") as writer:
        name = writer.include([write_image(folder / "scans/a.png")], copy=False)
        writer.publish(Description(name="files", suite="qa", provenance=Provenance(importer="test")))
    return folder / "bench", name


def test_an_own_import_needs_no_step_even_after_a_move(tmp_path, become):
    become("me", has_records=True)
    bench, name = in_place(tmp_path)
    assert Benchmark(bench.rename(tmp_path / "moved")).files.path(name).name == "a.png"


@pytest.mark.parametrize("has_records", [True, False])
def test_someone_elses_sources_need_trust(tmp_path, become, cli, has_records):
    bench, name = in_place(tmp_path)
    become("me", has_records=has_records)
    assert str(tmp_path / "scans") in cli("trust", bench, "--show").stdout
    refused = cli("run", bench, "--agent", "blind", "--out", tmp_path / "run")
    assert (refused.exit_code, f"overread trust {bench}" in refused.stderr) == (2, True)
    assert str(tmp_path / "scans") in cli("trust", bench).stdout
    assert Benchmark(bench).files.path(name) == tmp_path / "scans/a.png"


def test_without_a_data_folder_records_go_to_a_temporary_one_that_only_the_user_can_write(tmp_path, monkeypatch):
    (tmp_path / "no-folder").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "no-folder"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    bench, name = in_place(tmp_path)
    assert Benchmark(bench).files.path(name).name == "a.png"
    (tmp_path / f"overread-trusted-{os.getuid()}").chmod(0o777)
    with pytest.raises(InputError, match="overread trust"):
        Benchmark(bench).files.path(name)


@pytest.mark.parametrize("part", ["benchmark.yaml", "private", "public/files", "public/cases.jsonl"])
def test_a_link_that_leads_outside_needs_trust_for_that_target(tmp_path, part):
    bench = yes_no_benchmark(tmp_path, 2)
    (bench / part).symlink_to((bench / part).rename(tmp_path / "outside"))
    for use in (lambda: Benchmark(bench), lambda: yes_no_benchmark(tmp_path, 2)):
        with pytest.raises(InputError, match=r"symbolic links.*overread trust"):
            use()
    assert overread.trust(bench).links == {part: str(tmp_path / "outside")}
    assert Benchmark(bench).manifest.cases == 2
    (bench / part).unlink()
    (bench / part).symlink_to((tmp_path / "outside").rename(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="overread trust"):
        Benchmark(bench)


def test_a_link_is_followed_through_the_benchmarks_own_folder(tmp_path):
    bench = yes_no_benchmark(tmp_path, 2)
    (bench / "public/files").symlink_to((bench / "public/files").rename(bench / "kept"))
    assert Benchmark(bench).manifest.cases == 2
    (bench / "kept/extra").symlink_to(tmp_path / "0.png")
    with pytest.raises(InputError, match="overread trust"):
        Benchmark(bench)


def test_a_case_cannot_name_a_path_and_a_manifest_cannot_run_code(tmp_path):
    bench = yes_no_benchmark(tmp_path, 2)
    with pytest.raises(InputError, match="lists no file"):
        Benchmark(bench).files.path(str(tmp_path / "0.png"))
    manifest = bench / "benchmark.yaml"
    manifest.write_text(f"{manifest.read_text()}extra: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']\n")
    with pytest.raises(InputError):
        Benchmark(bench)
    assert not (tmp_path / "ran").exists()
