import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import overread
from overread import InputError
from tests.support.benchmarks import episodes_of, number_of, qa_benchmark, yes_no_benchmark


def shown(bench, setting, name="run", **arguments):
    """The pixels of each question's frames, by the question's number."""
    seen = {}

    def agent(environment):
        seen[number_of(environment.brief.text)] = [np.asarray(frame.image) for frame in environment.brief.frames]
        environment.submit("yes")

    overread.run(bench, out=bench.parent / name, agent=agent, options={"setting": setting}, **arguments)
    return seen


def flat_benchmark(folder, rows):
    """Image n is all of grey 10n, and has a width of its own."""
    folder.mkdir(exist_ok=True)
    for n in range(len(rows)):
        Image.new("L", (40 + n, 30), 10 * n).save(folder / f"flat{n}.png")
    return qa_benchmark(folder, [{"image": f"flat{n}.png", "answer": "yes", **row} for n, row in enumerate(rows)])


def donors(seen):
    return {n: int(frames[0][0, 0]) // 10 for n, frames in seen.items()}


def test_without_the_image_a_model_gets_the_same_words(tmp_path, server, cli):
    bench, asked = yes_no_benchmark(tmp_path, 2), []
    server.script = lambda request: asked.append(request) or "yes"
    for setting in ("original", "no-image"):
        results = overread.run(bench, out=tmp_path / setting, model=server.model(), options={"setting": setting})
    assert [len(request.images) for request in asked] == [1, 1, 0, 0]
    assert {request.text for request in asked[:2]} == {request.text for request in asked[2:]}
    assert any("Setting no-image" in note for note in results.notes)
    assert cli("run", bench, "--agent", "blind", "--setting", "hazy", "--out", tmp_path / "x").exit_code == 2


@pytest.mark.parametrize("side", [100, 400])
def test_blur_is_a_gaussian_of_two_per_cent_of_the_longest_side(tmp_path, side):
    pixels = np.zeros((side // 2, side), np.uint8)
    pixels[:, side // 2 :] = 255
    Image.fromarray(pixels).save(tmp_path / "edge.png")
    [[blurred]] = shown(qa_benchmark(tmp_path, [{"image": "edge.png", "answer": "yes"}]), "blurred").values()
    assert np.abs(blurred - gaussian_filter(pixels.astype(float), side / 50)).max() < 5


def test_a_swap_comes_from_another_patient_of_the_task_at_the_items_size(tmp_path):
    rows = [{"patient": f"p{n // 4}", "task": f"t{n % 2}"} for n in range(12)] + [{"patient": "p0", "task": "alone"}]
    seen = shown(flat_benchmark(tmp_path, rows), "swapped")
    assert len(seen) == 13
    for n, donor in donors(seen).items():
        assert rows[donor]["patient"] != rows[n]["patient"] and seen[n][0].shape == (30, 40 + n)
        assert rows[donor]["task"] == rows[n]["task"] or n == 12


def test_a_swap_depends_neither_on_the_limit_nor_on_the_answers(tmp_path):
    bench = flat_benchmark(tmp_path / "a", [{}] * 10)
    whole = donors(shown(bench, "swapped"))
    few = donors(shown(bench, "swapped", "few", limit=2))
    assert len(few) == 2 and few.items() <= whole.items()
    assert donors(shown(flat_benchmark(tmp_path / "b", [{"answer": "no"}, {}] * 5), "swapped")) == whole


def test_the_same_pixels_in_another_file_are_no_swap(tmp_path):
    Image.new("L", (40, 30), 0).save(tmp_path / "copy.bmp")
    bench = flat_benchmark(tmp_path, [{"task": "t"}, {"task": "t", "image": "copy.bmp"}, {"task": "other"}])
    assert donors(shown(bench, "swapped")) == {0: 2, 1: 2, 2: 0}


def test_one_patient_cannot_be_swapped(tmp_path):
    with pytest.raises(InputError, match="no image of another patient"):
        shown(flat_benchmark(tmp_path, [{"patient": "p"}] * 2), "swapped")


@pytest.mark.parametrize("setting", ["no-image", "blurred", "swapped"])
def test_a_setting_replays_and_its_report_shows_what_was_seen(tmp_path, open_page, setting):
    bench = qa_benchmark(tmp_path, [{"type": "box", "answer": [8, 8, 30, 30]}, {"answer": "no"}])
    seen = shown(bench, setting)
    assert overread.replay(tmp_path / "run").difference is None
    images = open_page(tmp_path / "run/report.html").locator(".case", has_text="Question 0?").locator("img")
    assert images.count() == len(seen[0])
    if seen[0]:
        preview = np.asarray(Image.open(io.BytesIO(base64.b64decode(images.get_attribute("src").partition(",")[2]))))
        assert np.abs(preview.astype(int) - seen[0][0]).mean() < 8


def test_an_original_run_is_stored_as_before_there_were_settings(tmp_path):
    bench, run = yes_no_benchmark(tmp_path, 2), tmp_path / "run"
    overread.run(bench, out=run, agent="blind")
    stored, episodes = json.loads((run / "run.json").read_text()), episodes_of(run)
    assert stored["settings"]["options"] == {"image_size": 2048, "box_convention": "pixels", "box_order": "xyxy"}
    overread.run(bench, out=run, agent="blind", options={"setting": "original"})
    assert episodes_of(run) == episodes
    with pytest.raises(InputError, match='setting was not set, now "blurred"'):
        overread.run(bench, out=run, agent="blind", options={"setting": "blurred"})


def test_the_report_gives_the_drop_by_task_on_common_items(tmp_path, open_page):
    bench = qa_benchmark(
        tmp_path, [{"answer": "no" if n in (0, 2, 4, 1) else "yes", "task": "ab"[n % 2]} for n in range(8)]
    )
    numbers = []

    def agent(environment):
        numbers.append(n := number_of(environment.brief.text))
        environment.submit("no" if environment.brief.frames and n in (0, 2, 4, 1) else "yes")

    def table(*names):
        page = open_page(overread.report([tmp_path / name for name in names], out=tmp_path / "all.html"))
        return [row.locator("td").all_text_contents()[1:7] for row in page.locator("#across tbody tr").all()]

    overread.run(bench, out=tmp_path / "original", agent=agent)
    overread.run(bench, out=tmp_path / "none", agent=agent, options={"setting": "no-image"})
    assert table("none", "original") == [
        ["all tasks", "no-image", "8", "1.000", "0.500", "0.500"],
        ["a", "no-image", "4", "1.000", "0.250", "0.750"],
        ["b", "no-image", "4", "1.000", "0.750", "0.250"],
    ]
    overread.run(bench, out=tmp_path / "one", agent=agent, options={"setting": "blurred", "image_size": 32}, limit=1)
    task, drop = "ab"[numbers[-1] % 2], numbers[-1] in (0, 2, 4, 1)
    assert table("none", "original", "one") == [
        [task, "no-image", "1", "1.000", f"{1 - drop:.3f}", f"{drop:.3f}"],
        [task, "blurred (not like for like: image size)", "1", "1.000", "1.000", "0.000"],
    ]
