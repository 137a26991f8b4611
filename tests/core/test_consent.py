import json
import os

import pytest
import yaml

import overread
from overread import InputError
from overread.core.benchmark import FILES, Benchmark, Description, Provenance
from overread.core.disk import sha256_of
from overread.core.writer import writing
from tests.support.benchmarks import write_image, yes_no_benchmark


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Switch to a user whose records began long ago, or who has none yet."""

    def switch(name, *, has_records):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / name))
        if has_records:
            yes_no_benchmark(tmp_path / f"{name}-own", 1)
            os.utime(tmp_path / name / "overread/trusted/since", (1e9, 1e9))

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


def test_someone_elses_sources_need_trust(tmp_path, become, cli):
    bench, name = in_place(tmp_path)
    become("me", has_records=True)
    assert str(tmp_path / "scans") in cli("trust", bench, "--show").stdout
    refused = cli("run", bench, "--agent", "blind", "--out", tmp_path / "run")
    assert (refused.exit_code, f"overread trust {bench}" in refused.stderr) == (2, True)
    assert str(tmp_path / "scans") in cli("trust", bench).stdout
    assert Benchmark(bench).files.path(name) == tmp_path / "scans/a.png"


def test_a_benchmark_from_before_the_records_reads_only_what_matches_its_hash(tmp_path, become):
    bench, name = in_place(tmp_path)
    become("me", has_records=False)
    assert Benchmark(bench).files.public().path(name) == tmp_path / "scans/a.png"
    (other := tmp_path / "notes.txt").write_text("not the benchmark's")
    source = {"path": str(other), "size": other.stat().st_size, "modified_ns": other.stat().st_mtime_ns}
    (bench / FILES).write_text(json.dumps(json.loads((bench / FILES).read_text()) | {"sources": [source]}))
    manifest = yaml.safe_load((bench / "benchmark.yaml").read_text())
    manifest["hashes"][FILES] = sha256_of([bench / FILES])
    (bench / "benchmark.yaml").write_text(yaml.safe_dump(manifest))
    become("another", has_records=False)
    with pytest.raises(InputError, match="is corrupt or has changed"):
        Benchmark(bench).files.public().path(name)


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
