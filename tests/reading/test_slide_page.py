"""Reading slides in Chromium. The real slide's outlines are made up, and the scores are worked out on paper."""

from contextlib import contextmanager

import numpy as np
import pytest
from openslide import OpenSlide
from PIL import Image
from playwright.sync_api import expect

import overread
from tests.conftest import absent
from tests.support.benchmarks import episodes_of
from tests.support.page import control, drag, press, submit_despite, tabs
from tests.support.reading import reading
from tests.support.slides import write_asap
from tests.support.studies import import_studies, values_of

LABELS = {"options": ["normal", "tumour"], "negative": ["normal"]}
SIZE, MICRONS = (2220, 2967), 0.499
# Left, top, right and bottom. The diagonals are 250, 100 and 10 pixels, and the last is too small to see at first.
FOLLICLE, DEBRIS, NUCLEUS = (1200, 1980, 1350, 2180), (2060, 572, 2120, 652), (700, 2800, 708, 2806)
PATCH = """(canvas, [x, y]) => {
  const { left, top } = canvas.getBoundingClientRect();
  return [...canvas.getContext("2d").getImageData(x - left, y - top, 16, 16).data];
}"""


def middle(box):
    return np.add(box[:2], box[2:]) / 2


class Reader:
    def __init__(self, page, size):
        self.page, self.size, self.port = page, np.array(size), page.locator(".viewport")
        self.ready()
        box = self.port.bounding_box()
        self.extent = np.array([box["width"], box["height"]])
        self.centre = np.array([box["x"], box["y"]]) + self.extent / 2

    def ready(self):
        self.page.wait_for_selector("[data-state=ready]")
        self.settle()

    def settle(self):
        expect(self.port).to_have_attribute("aria-busy", "false", timeout=30_000)

    def press(self, *keys):
        press(self.page, *keys)

    def choose(self, name):
        control(self.page, name).click()
        self.settle()

    def place(self, point):
        """Where a point is while the whole image is shown."""
        return self.centre + (point - self.size / 2) * min(self.extent / self.size)

    def drag(self, start, end):
        drag(self.page, start, end)
        self.settle()

    def go_by_overview(self, point):
        box = self.page.locator(".slide-overview").bounding_box()
        self.page.mouse.click(*(point / self.size * (box["width"], box["height"]) + (box["x"], box["y"])))
        self.settle()

    def patch(self, place):
        pixels = self.page.locator("canvas.image").evaluate(PATCH, list(map(float, place)))
        return np.reshape(pixels, (16, 16, 4))[..., :3]

    def submit(self, option, despite=""):
        self.press(option, "Shift+4", "Enter")
        if despite:
            submit_despite(self.page, despite)
        expect(self.page.get_by_text("You have finished")).to_be_visible(timeout=30_000)


@contextmanager
def at_the_page(browser, bench, size=SIZE):
    with reading(bench, bench.parent / "run") as served, tabs(browser, served.url) as open_tab:
        yield (reader := Reader(open_tab(), size))
    reader.results, [reader.episode] = served.results, episodes_of(bench.parent / "run")


@pytest.fixture
def slide(data):
    path = data / "whole-slide" / "CMU-1-Small-Region.svs"
    return path if path.is_file() else absent(f"{path.name} is not in ../shared/data/whole-slide")


def outlined(folder, slide, boxes, **options):
    corners = [[(left, top), (right, top), (right, bottom), (left, bottom)] for left, top, right, bottom in boxes]
    row = {"id": "s", "label": "tumour", "HE": slide, "mask": write_asap(folder / "s.xml", {"Tumor": corners})}
    return import_studies(folder, [row], **LABELS, **options)


def test_a_point_is_where_it_was_seen_after_zooming_panning_and_a_reload(browser, slide, tmp_path):
    with at_the_page(browser, outlined(tmp_path, slide, [NUCLEUS])) as reader:
        page, pointer = reader.page, reader.place(middle(NUCLEUS)).round()
        page.mouse.move(*pointer)
        for _ in range(2):
            page.mouse.wheel(0, -400)
        expect(page.locator(".slide-overview")).to_be_visible()
        reader.settle()
        # The nucleus stayed under the pointer, so this brings it to the middle.
        reader.drag(pointer, reader.centre)
        reader.choose("20×")
        reader.press("ArrowRight", "ArrowUp")
        reader.settle()
        expect(page.locator(".scale-bar")).to_have_text("50 µm")
        assert page.locator(".scale-bar").bounding_box()["width"] == pytest.approx(50 / MICRONS, abs=0.1)
        place = np.add(reader.centre, (-40, 40)).round()
        seen = reader.patch(place)
        for offset in (0, 100):
            page.mouse.click(*(place + offset))
        with page.expect_response("**/draft"):
            reader.press("2")
        page.reload()
        reader.ready()
        assert (reader.patch(place) == seen).all()
        reader.submit("2")
    first, second = np.array(reader.episode["submission"]["evidence"]["points_px"])
    assert first == pytest.approx(middle(NUCLEUS), abs=3.5) and second - first == pytest.approx([100, 100])
    with OpenSlide(slide) as opened:
        assert (np.asarray(opened.read_region(tuple(first.astype(int)), 0, (16, 16)))[..., :3] == seen).all()
    assert values_of(reader.results, "strict", "grounded") == [1, 1]
    assert max(step["arguments"]["size"] for step in reader.episode["steps"]) <= np.ceil(reader.extent[1])
    assert overread.replay(tmp_path / "run").difference is None


def test_findings_are_marked_and_measured_by_mouse_and_by_keyboard(browser, slide, tmp_path):
    bench = outlined(tmp_path, slide, [FOLLICLE, DEBRIS, NUCLEUS], ask="findings", min_diameter_mm=0)
    with at_the_page(browser, bench) as reader:
        page = reader.page
        page.mouse.click(*reader.place(np.array([300, 2000])))  # On glass.
        page.get_by_label("Confidence in mark 1").select_option("2")
        reader.choose("20×")
        reader.go_by_overview(middle(FOLLICLE))
        page.mouse.click(*reader.centre)
        reader.press("r")
        reader.drag(reader.centre - (75, 100), np.add(reader.centre, (75, 100)))
        expect(page.locator("#status")).to_contain_text("125 µm")
        reader.go_by_overview(middle(DEBRIS))
        # A mark, and then a ruler of 60 pixels across it.
        reader.press("m", "Space", "Space", "r", *["Shift+ArrowLeft"] * 3, "Space", *["Shift+ArrowRight"] * 6, "Space")
        reader.submit("2", despite="One mark has no size")
    findings = reader.episode["submission"]["findings"]
    assert [each.get("diameter_mm") for each in findings] == [None, 0.125, 0.03]
    assert [each.get("confidence") for each in findings] == [0.25, None, None]
    scores = values_of(reader.results, "lesion_recall", "grounded_recall", "false_marks", "diameter_error_mm")
    errors = [0.125 - 0.12475, 0.0499 - 0.03, 0.00499]  # The missed nucleus costs its whole diameter.
    assert scores == pytest.approx([2 / 3, 2 / 3, 1, np.mean(errors)], abs=1e-4)
    assert reader.results.failures == {"search": 1}


def test_plain_pictures_are_measured_in_pixels_and_marked_only_on_their_own_image(browser, tmp_path):
    pixels, mask = np.full((200, 300), 90, np.uint8), np.zeros((200, 300), np.uint8)
    pixels[40:60, 220:240], mask[40:60, 220:240] = 200, 1
    for name, values in {"a": pixels, "b": 255 - pixels, "mask": mask}.items():
        Image.fromarray(values).save(tmp_path / f"{name}.png")
    row = {"id": "s", "label": "tumour", "front": "a.png", "side": "b.png", "mask": "mask.png", "mask_series": "front"}
    with at_the_page(browser, import_studies(tmp_path, [row], **LABELS), (300, 200)) as reader:
        page, lesion = reader.page, reader.place(np.array([230, 50]))
        reader.press("n")
        reader.settle()
        assert (reader.patch(lesion) == 55).all()
        page.mouse.click(*lesion)
        expect(page.locator("#status")).to_contain_text('Marks belong on "front"')
        reader.press("n")
        reader.settle()
        page.mouse.click(*lesion)
        reader.press("r")
        reader.drag(reader.place(np.array([20, 100])), reader.place(np.array([140, 100])))
        expect(page.locator("#status")).to_contain_text("120 px")
        reader.submit("2")
    assert reader.episode["submission"]["evidence"]["points_px"] == [pytest.approx([230, 50], abs=0.6)]
    assert values_of(reader.results, "strict", "grounded") == [1, 1]
