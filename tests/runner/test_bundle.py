import hashlib
import io
import json
import stat
import zipfile

import numpy as np
import pytest

import overread
from overread import InputError
from overread.core.writer import writing
from overread.datasets.synthetic import tools
from tests.support.benchmarks import episodes_of, number_of, yes_no_benchmark
from tests.support.research import BATCH, PILOT, scripted, vqa_cohort
from tests.support.server import KEY
from tests.support.studies import IN_LARGE, at, one_study


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, target, change, *, rehash=True):
    """A copy of the bundle after `change(manifest, files)`, whose JSON files are parsed."""
    files = {name: json.loads(data) if name.endswith(".json") else data for name, data in contents(path).items()}
    manifest = files.pop("bundle.json")
    change(manifest, files)
    files = {name: data if isinstance(data, bytes) else json.dumps(data).encode() for name, data in files.items()}
    if rehash:
        manifest["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {"bundle.json": json.dumps(manifest), **files}.items():
            archive.writestr(name, data)
    return target


def round_trip(bench, original, folder, *, pixels=False, **scoring):
    overread.bundle(folder / "run", out=folder / "run.zip", pixels=pixels)
    again = overread.score(bench, folder / "run.zip", out=folder / "again", **scoring)
    assert (again.metrics, again.tasks, again.failures) == (original.metrics, original.tasks, original.failures)
    assert again.notes != original.notes and any("Outside submission" in note for note in again.notes)
    assert str(folder).encode() not in (folder / "run.zip").read_bytes()
    replayed = overread.replay(folder / "again")
    assert replayed.difference is None
    return again, replayed


def says_yes(environment):
    if number_of(environment.brief.text) == 5:
        raise RuntimeError("no idea")
    environment.submit("yes")


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """A benchmark of six questions, and the bundle of an agent that gets three right."""
    folder = tmp_path_factory.mktemp("sent")
    overread.run(bench := yes_no_benchmark(folder), out=folder / "run", agent=says_yes)
    overread.bundle(folder / "run", out=folder / "run.zip")
    return bench, folder / "run.zip"


def test_a_models_run_travels_without_keys_addresses_verdicts_or_pixels(server, tmp_path):
    bench = yes_no_benchmark(tmp_path)
    model = server.model(system_prompt="Be brief.", price=(1, 2))
    original = overread.run(bench, out=tmp_path / "run", model=model, repeats=2)
    again, replayed = round_trip(bench, original, tmp_path)
    assert again.usage == original.usage and replayed.episodes == 12 and len(server.requests) == 12
    data = (tmp_path / "run.zip").read_bytes()
    assert b"Be brief." in data
    assert not any(word in data for word in (KEY.encode(), b"127.0.0.1", b"PNG", b"expected", b"source_id"))
    assert overread.score(bench, tmp_path / "run.zip", out=tmp_path / "again") == again
    assert "(outside)" in overread.report(tmp_path / "again", out=tmp_path / "page.html").read_text()


def test_the_same_run_gives_the_same_bytes_and_a_traceback_loses_its_folders(sent, cli, tmp_path):
    bench, bundle = sent
    assert cli("bundle", bench.parent / "run", "--out", tmp_path / "second.zip").exit_code == 0
    data = bundle.read_bytes()
    assert (tmp_path / "second.zip").read_bytes() == data
    assert b"<local>/test_bundle.py" in data and __file__.encode() not in data
    (tmp_path / "mine.zip").write_text("notes")
    assert "not an Overread bundle" in cli("bundle", bench.parent / "run", "--out", tmp_path / "mine.zip").stderr


def test_a_study_keeps_its_masks_and_a_forged_trace_scores_zero_or_fails_replay(tmp_path):
    def agent(environment):
        environment.call("segment_from_seed", point_ras_mm=IN_LARGE)
        environment.submit("tumour", evidence=at(IN_LARGE))

    bench = one_study(tmp_path)
    original = overread.run(bench, out=tmp_path / "run", agent=agent, options={"track": "B", "max_points": 9})
    overread.bundle(tmp_path / "run", out=tmp_path / "plain.zip")
    strict = overread.score(bench, tmp_path / "plain.zip", out=tmp_path / "strict")
    assert strict.options["max_points"] == 3 and any("--max-points 9" in note for note in strict.notes)
    again, replayed = round_trip(bench, original, tmp_path, pixels=True, options={"max_points": 9})
    assert again.analyses == original.analyses and replayed.episodes == 1 and replayed.frames

    def forged(name, update):
        def change(manifest, files):
            [episode] = [data for name, data in files.items() if name.startswith("episodes/")]
            episode["steps"][0]["result"] |= update

        bundle = rewritten(tmp_path / "run.zip", tmp_path / f"{name}.zip", change)
        return overread.score(bench, bundle, out=tmp_path / name, options={"max_points": 9})

    broken = forged("broken", {"facts": {"mask": 1}})
    assert broken.complete and broken.metrics["task"].value == 0 and len(broken.submission.missing) == 1
    forged("reworded", {"text": "Something else."})
    assert overread.replay(tmp_path / "reworded").difference.step == 1


@pytest.mark.parametrize("mode", ["step", "gold"])
def test_what_a_mode_discloses_is_withheld_and_put_back(mode, tmp_path):
    with writing(tmp_path / "bench") as writer:
        bench = writer.publish(tools.generate(writer)).root
    options = {"mode": mode, "tools": "recorded", "allow_drafts": True}
    original = overread.run(bench, out=tmp_path / "run", agent=tools.reader, options=options)
    round_trip(bench, original, tmp_path, options={"allow_drafts": True})
    assert "printed measurements" in json.dumps(episodes_of(tmp_path / "run"))
    data = (tmp_path / "run.zip").read_bytes()
    assert b"printed measurements" not in data and b"Calculator" not in data
    assert episodes_of(tmp_path / "again") == episodes_of(tmp_path / "run")


def test_research_outputs_travel_and_an_image_among_them_needs_pixels(bubblewrap, tmp_path):
    bench = vqa_cohort(tmp_path)
    draw = "from PIL import Image; Image.linear_gradient('L').save('plan/plan.png')"
    original = overread.run(bench, out=tmp_path / "run", agent=scripted(draw, PILOT, BATCH))
    with pytest.raises(InputError, match=r"plan/plan\.png.*--pixels"):
        overread.bundle(tmp_path / "run", out=tmp_path / "run.zip")
    again, replayed = round_trip(bench, original, tmp_path, pixels=True)
    assert again.metrics["task"].value == pytest.approx(4 / 6) and replayed.only_checked == 1
    for option in ({"scorers": ["radgraph"]}, {"env": "/opt/env"}, {"mounts": ["/etc"]}):
        asking = rewritten(
            tmp_path / "run.zip", tmp_path / "asking.zip", lambda m, _, o=option: m["settings"]["options"].update(o)
        )
        with pytest.raises(InputError, match="only the benchmark's owner may set"):
            overread.score(bench, asking, out=tmp_path / "asking")


def test_leaving_out_erroring_or_doubling_episodes_never_helps(sent, tmp_path):
    def change(manifest, files):
        name_of = {number_of(episode["brief"]["text"]): name for name, episode in files.items()}
        del files[name_of[1]]
        files[name_of[3]] |= {"ending": "errored", "fault": {"reason": "rate_limit"}}
        files[name_of[2]] |= {"fault": {"reason": "rate_limit"}}
        files["episodes/other.json"] = files[name_of[4]] | {"submission": {"answer": "no"}}
        files["episodes/stranger.json"] = files[name_of[0]] | {"assignment": "stranger"}
        manifest["settings"] |= {"limit": 1, "agent": "oracle"}

    results = overread.score(sent[0], rewritten(sent[1], tmp_path / "b.zip", change), out=tmp_path / "run")
    accuracy = results.metrics["accuracy"]
    assert (accuracy.value, accuracy.n, accuracy.unscored) == (pytest.approx(1 / 6), 6, 0)
    assert dict(results.submission) == {
        "unknown": ("stranger-r0",),
        "duplicate": ("q4",),
        "missing": ("q1", "q2", "q3"),
    }
    assert not results.control and "marked as errored, and score zero: 2 of 6" in " ".join(results.notes)
    assert "ran only 1 of the 6" in " ".join(results.notes)


def first(files):
    return next(iter(files.values()))


@pytest.mark.parametrize(
    ("change", "rehash", "message"),
    [
        (lambda m, f: m.update(format=2), True, "format 2"),
        (lambda m, f: m["settings"].update(benchmark_hash="0" * 64), True, "was made on"),
        (lambda m, f: m["settings"].update(repeats=10**9), True, "over the limit"),
        (lambda m, f: m["settings"]["options"].update(bundle="code"), True, "only the benchmark's owner"),
        (lambda m, f: m.update(judge={"name": "mine"}), True, "judge: Extra inputs"),
        (lambda m, f: first(f).update(submission={"answer": "no"}), False, "does not match its hash"),
        (lambda m, f: f.clear(), False, "lacks files"),
        (lambda m, f: f.clear(), True, "no episode of this benchmark"),
        (lambda m, f: f.update({"episodes/x.json": {}}), False, "does not list"),
        (lambda m, f: f.update({"episodes/x.json": b"[" * 9999}), True, "episodes/x.json: Invalid JSON"),
        (lambda m, f: f.update({"episodes/../../x.json": {}}), True, "not a file that a result bundle"),
        (lambda m, f: f.update({"verdicts/x.json": {}}), True, "not a file that a result bundle"),
        (lambda m, f: f.update({"episodes/x.json": b" " * (30 << 20)}), True, "would unpack to"),
        (lambda m, f: first(f)["brief"].update(artefacts={"a": "../../x"}), True, "does not hold"),
    ],
)
def test_a_bad_bundle_is_refused_before_anything_is_written(change, rehash, message, sent, tmp_path):
    with pytest.raises(InputError, match=message):
        overread.score(sent[0], rewritten(sent[1], tmp_path / "b.zip", change, rehash=rehash), out=tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["b.zip"]


def test_a_link_and_a_damaged_file_are_refused(sent, tmp_path):
    data, link = io.BytesIO(sent[1].read_bytes()), zipfile.ZipInfo("episodes/x.json")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr(link, "elsewhere")
    noise = np.random.default_rng(0).bytes(500)
    for content, message in ((data.getvalue(), "is a link"), (data.getvalue()[:900], "readable"), (noise, "readable")):
        (tmp_path / "b.zip").write_bytes(content)
        with pytest.raises(InputError, match=message):
            overread.score(sent[0], tmp_path / "b.zip", out=tmp_path / "run")


def public_half(bench, folder):
    overread.bundle(bench, out=folder / "public.zip", pixels=True)
    with zipfile.ZipFile(folder / "public.zip") as archive:
        assert not any(name.startswith("private") for name in archive.namelist())
        archive.extractall(folder / "public")
    return folder / "public"


def test_a_run_on_the_public_half_is_unscored_and_its_bundle_scores_as_a_whole_run_does(sent, cli, tmp_path):
    bench = sent[0]
    assert "--pixels" in cli("bundle", bench, "--out", tmp_path / "public.zip").stderr
    public = public_half(bench, tmp_path)
    played = overread.run(public, out=tmp_path / "run", agent=says_yes)
    assert played.episodes.finished == 6 and not played.metrics
    overread.bundle(tmp_path / "run", out=tmp_path / "run.zip")
    assert overread.score(bench, tmp_path / "run.zip", out=tmp_path / "scored").metrics["accuracy"].value == 0.5
    for command in (("run", public, "--agent", "oracle", "--out", tmp_path / "oracle"), ("rescore", tmp_path / "run")):
        assert "only the public half" in cli(*command).stderr
