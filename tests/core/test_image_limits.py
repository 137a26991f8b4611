"""Frames are fitted to a model's limits before they are recorded, sent and scored."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import overread
from overread import ModelSettings
from overread.agents.endpoints import image_limits
from overread.core import frame as frames
from overread.core.frame import Frame
from overread.core.image_limits import FrameFitter, ImageLimits
from tests.support.benchmarks import episodes_of, qa_benchmark
from tests.support.server import Says
from tests.support.slides import write_asap, write_slide
from tests.support.studies import import_studies, values_of

BOX = {"type": "box", "answer": [120, 90, 360, 270]}
RESIZED = {"box_convention": "resized"}


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def sent_bytes(request):
    return [len(url.partition(",")[2]) for url in request.images]


def noise(side, seed=0):
    return np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)


def box_on_what_arrived(request):
    """The box from a fifth to three fifths of each side, in the pixels of the image that arrived."""
    width, height = decoded(request.images[0]).size
    assert re.findall(r"from 0 to (\d+)", request.text) == [str(width), str(height)]
    return str([width / 5, height / 5, width * 3 / 5, height * 3 / 5])


# Claude's sizes are the examples in Anthropic's documentation. The others follow from OpenAI's rules, on paper.
@pytest.mark.parametrize(
    ("name", "size", "kept"),
    [
        ("anthropic/claude-sonnet-4-5", (1920, 1080), (1456, 819)),
        ("anthropic/claude-sonnet-4-20250514", (1075, 1520), (924, 1307)),
        ("bedrock/us.anthropic.claude-3-5-sonnet-20241022-v2:0", (1092, 1092), (1092, 1092)),
        ("openrouter/anthropic/claude-opus-4.7", (2000, 1500), (2000, 1500)),
        ("anthropic/claude-opus-5", (2048, 2048), (1932, 1932)),
        ("openai/gpt-4o-mini", (2048, 2048), (768, 768)),
        ("openai/gpt-5-2025-08-07", (2048, 1024), (1537, 768)),
        ("openai/o3", (4096, 512), (2048, 256)),
        ("openai/gpt-5-mini", (2048, 2048), (1248, 1248)),
        ("openai/gpt-5.4-nano", (1024, 1024), (1024, 1024)),
        ("openai/gpt-5.4", (2048, 2048), (1600, 1600)),
        ("openai/gpt-5.5", (2048, 2048), (2048, 2048)),
        ("vllm/Qwen/Qwen3-VL-8B-Instruct", (4096, 4096), (4096, 4096)),
    ],
)
def test_the_size_that_a_provider_keeps(name, size, kept):
    assert image_limits(ModelSettings(name=name)).kept_size(size) == kept


def test_real_tissue_fits_five_megabytes_and_is_stored_as_it_was_sent(tmp_path, server, data):
    from openslide import OpenSlide

    with OpenSlide(data / "whole-slide/CMU-1-Small-Region.svs") as slide:
        slide.read_region((100, 700), 0, (2048, 2048)).convert("RGB").save(tmp_path / "tissue.bmp")
    bench = qa_benchmark(tmp_path, [{**BOX, "image": "tissue.bmp", "answer": [409.6, 409.6, 1228.8, 1228.8]}])
    server.script = box_on_what_arrived
    results = overread.run(bench, out=tmp_path / "run", model=server.model(), options=RESIZED)
    [request], [stored] = server.requests, (tmp_path / "run/frames").rglob("*.png")
    assert 4e6 < sent_bytes(request)[0] <= 5e6
    assert stored.read_bytes() == base64.b64decode(request.images[0].partition(",")[2])
    assert results.metrics["iou"].value == pytest.approx(1)


def test_boxes_refer_to_the_size_that_the_provider_keeps(tmp_path, server):
    bench = qa_benchmark(tmp_path, [{**BOX, "answer": [240, 180, 720, 540]}], size=(1200, 900))
    server.script, run = box_on_what_arrived, tmp_path / "run"
    results = overread.run(bench, out=run, model=server.model(name="openai-api/loopback/gpt-4o"), options=RESIZED)
    assert decoded(server.requests[0].images[0]).size == (1024, 768)
    assert results.metrics["iou"].value == results.controls.oracle["iou"] == pytest.approx(1)
    assert results.delivery.frames_shrunk == 1 and "frames were shrunk" in results.notes[-1]
    assert overread.rescore(run) == results and overread.replay(run).difference is None
    overread.bundle(run, out=tmp_path / "run.zip")
    assert overread.score(bench, tmp_path / "run.zip", out=tmp_path / "owner").metrics == results.metrics


def test_a_replay_holds_where_pngs_have_other_sizes(tmp_path, server, monkeypatch):
    bench, server.script = qa_benchmark(tmp_path, [BOX], size=(600, 450)), box_on_what_arrived
    overread.run(bench, out=tmp_path / "run", model=server.model(max_image_mb=0.1), options=RESIZED)
    assert sent_bytes(server.requests[0])[0] <= 1e5
    monkeypatch.setattr(frames, "_plain_png", lambda image: b"tiny")
    assert overread.replay(tmp_path / "run").difference is None


def test_a_blurred_image_has_the_size_of_the_sharp_one(tmp_path, server):
    bench = qa_benchmark(tmp_path, [BOX], size=(600, 450))
    for setting in ("original", "blurred"):
        overread.run(bench, out=tmp_path / setting, model=server.model(max_image_mb=0.1), options={"setting": setting})
    sharp, blurred = (decoded(request.images[0]) for request in server.requests)
    assert sharp.size == blurred.size < (600, 450) and np.std(blurred) < np.std(sharp) / 5
    assert overread.replay(tmp_path / "blurred").difference is None


def test_the_images_of_one_item_share_a_request(tmp_path, server):
    bench = qa_benchmark(tmp_path, [{"answer": "yes", "image": ["0.png"] * 9}], size=(300, 240))
    overread.run(bench, out=tmp_path / "run", model=server.model(max_image_mb=0.1))
    sizes = sent_bytes(server.requests[0])
    assert len(sizes) == 9 and 4.5e5 < sum(sizes) <= 6e5


def test_the_frames_of_all_calls_in_one_turn_fit_the_next_request():
    fitter, frame = (
        FrameFitter(ImageLimits(image_bytes=50_000, request_bytes=300_000)),
        Frame(Image.fromarray(noise(200))),
    )
    fitted = [fitter.fit([frame], calls_left)[0] for calls_left in reversed(range(16))]
    assert sum(len(each.png_base64) for each in fitted) <= 300_000 and min(each.size for each in fitted) > (32, 32)


def test_a_run_from_before_the_limits_resumes_at_its_own_size(tmp_path, server, monkeypatch):
    bench, run = qa_benchmark(tmp_path, [{**BOX, "answer": [240, 180, 720, 540]}] * 2, (1200, 900)), tmp_path / "run"
    arguments = {"out": run, "model": server.model(name="openai-api/loopback/gpt-4o"), "options": RESIZED}
    server.script = box_on_what_arrived
    with monkeypatch.context() as patch:
        patch.setattr("overread.api.runs.image_limits", lambda model: None)
        overread.run(bench, **arguments)
    record = json.loads((run / "run.json").read_text())
    del record["settings"]["image_limits"]
    (run / "run.json").write_text(json.dumps(record))
    next((run / "episodes").glob("*.json")).unlink()
    assert overread.run(bench, **arguments).metrics["iou"].value == pytest.approx(1)
    assert [decoded(request.images[0]).size for request in server.requests] == [(1200, 900)] * 3
    assert overread.replay(run).difference is None


def slide_benchmark(folder, lesion):
    write_slide(folder / "a.tif", noise(512))
    corners = [(200, 200), (200 + lesion, 200), (200 + lesion, 200 + lesion), (200, 200 + lesion)]
    write_asap(folder / "a.xml", {"Tumor": [corners]})
    row = {"id": "s", "label": "tumour", "HE": "a.tif", "mask": "a.xml"}
    return import_studies(folder, [row], options=["normal", "tumour"], negative=["normal"])


def test_a_long_viewer_episode_leaves_out_its_oldest_frames(tmp_path, server):
    def script(request):
        call = ("overview", "{}") if request.turn < 9 else ("point_to_pixels", '{"x": 250, "y": 750}')
        return Says(calls=[call]) if request.turn < 10 else "tumour"

    server.script, run = script, tmp_path / "run"
    results = overread.run(slide_benchmark(tmp_path, 40), out=run, model=server.model(max_image_mb=0.1))
    assert all(max(sizes) <= 1e5 and sum(sizes) <= 6e5 for sizes in map(sent_bytes, server.requests))
    *_, located, last = episodes_of(run)[0]["steps"]
    assert last["frames_dropped"] == 9 - len(server.requests[-1].images) > 0
    assert re.findall(r"[\d.]+", located["result"]["text"].replace("level-0", ""))[:2] in (
        ["128", "384"],
        ["128.0", "384.0"],
    )
    assert "oldest frames were left out" in results.notes[-1] and overread.replay(run).difference is None


@pytest.mark.parametrize(("megabytes", "grounded"), [(5, 1), (0.1, 0)])
def test_a_lesion_counts_as_seen_only_at_the_resolution_that_was_sent(tmp_path, server, megabytes, grounded):
    server.script = lambda request: json.dumps({"answer": "tumour", "points_px": [[202, 202]]})
    results = overread.run(
        slide_benchmark(tmp_path, 5), out=tmp_path / "run", model=server.model(max_image_mb=megabytes)
    )
    assert values_of(results, "strict", "grounded") == [1, grounded]
