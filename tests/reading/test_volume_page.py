"""Reading volumes in Chromium. Places on screen and scores are worked out from the files with nibabel."""

from contextlib import contextmanager
from itertools import product

import nibabel
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import ndimage
from scipy.spatial.distance import cdist

import overread
from tests.support.benchmarks import episodes_of
from tests.support.page import control, drag, press, ready, submit_despite, tabs
from tests.support.reading import reading
from tests.support.studies import AFFINE, LARGE, import_studies, lesions, values_of, write_nifti

# Radiological convention: the RAS axis that falls to the right, the one that falls downwards, and the one through.
AXES = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
GREY_AT = """(canvas, [x, y]) => {
  const { left, top, width } = canvas.getBoundingClientRect();
  const scale = canvas.width / width;
  const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  pen.drawImage(canvas, 0, 0);
  return pen.getImageData((x - left) * scale, (y - top) * scale, 1, 1).data[2];
}"""


class Reader:
    """A person at the page, who knows where things are from an image whose axes are R, A and S."""

    def __init__(self, page, image):
        self.page, self.image = page, image
        corners = self.ras_of(list(product(*((-0.5, side - 0.5) for side in image.shape))))
        self.middle, self.extent = corners.mean(axis=0), np.ptp(corners, axis=0)

    def ras_of(self, voxels):
        return nibabel.affines.apply_affine(self.image.affine, voxels)

    def settle(self):
        """Wait until the frames on screen are those that were last wished for."""
        expect(self.page.locator(".pane[aria-busy=true]")).to_have_count(0, timeout=30_000)

    def place(self, point, plane="axial"):
        """Where a point is on a pane that shows the whole slice."""
        box, axes = self.page.locator(f".{plane} .viewport").first.bounding_box(), list(AXES[plane][:2])
        scale = min(box["width"], box["height"]) / self.extent[axes].max()
        return (
            np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]) + (self.middle - point)[axes] * scale
        )

    def number_of(self, point, plane="axial"):
        """Slices are counted from the head, the front or the patient's right."""
        axis = AXES[plane][2]
        return round(
            (self.middle[axis] + self.extent[axis] / 2 - point[axis]) / abs(self.image.affine[axis, axis]) + 0.5
        )

    def slide_to(self, point, plane="axial"):
        self.settle()
        self.page.locator(f".{plane} input").first.fill(str(self.number_of(point, plane)))
        self.page.locator(f".{plane} .viewport").first.focus()
        self.settle()

    def zoom(self, place):
        self.page.mouse.move(*place)
        self.page.keyboard.down("Control")
        self.page.mouse.wheel(0, -400 * self.page.evaluate("devicePixelRatio"))
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self.page.keyboard.up("Control")

    def set_window(self, width, level):
        for name, value in (("width", width), ("level", level)):
            # Under Firefox's driver, `fill` appends to a number and causes no change event.
            self.page.get_by_label(f"Window {name}").select_text()
            self.page.keyboard.type(str(value))
            press(self.page, "Enter")
        self.settle()

    def grey_at(self, place):
        return self.page.locator(".frame canvas").first.evaluate(GREY_AT, list(place))

    def submit(self, option, despite=""):
        control(self.page, option).click()
        press(self.page, "Shift+Digit4", "Enter")
        if despite:
            submit_despite(self.page, despite)
        expect(self.page.get_by_text("You have finished")).to_be_visible(timeout=60_000)


@contextmanager
def reader_at(browser, url, image, pixel_ratio=1):
    with tabs(browser, url, device_scale_factor=pixel_ratio) as open_tab:
        ready(page := open_tab(), "Case 1 of 1")
        yield Reader(page, image)


def deepest_voxel(inside):
    return np.array(np.unravel_index(ndimage.distance_transform_edt(inside).argmax(), inside.shape))


def test_a_real_pet_ct_is_read_in_fusion_and_a_reload_keeps_the_mark_and_the_view(browser, data, tmp_path):
    patient = data / "soft-tissue-sarcoma-ibsi/STS_002"
    ct, mask = (nibabel.load(patient / f"CT/nifti/{name}/{name}.nii.gz") for name in ("image", "mask"))
    row = {"id": "s", "label": "tumour", "mask": patient / "CT/nifti/mask", "mask_series": "CT"}
    row |= {name: patient / name / "dicom/image" for name in ("CT", "PET")}
    bench = import_studies(tmp_path, [row], options=["normal", "tumour"], negative=["normal"])
    voxel = deepest_voxel(mask.get_fdata())
    with reading(bench, tmp_path / "run") as served, reader_at(browser, served.url, ct) as reader:
        page, point = reader.page, reader.ras_of(voxel)
        place, number = reader.place(point), reader.number_of(point)
        page.mouse.move(*place)
        press(reader.page, "Home", *["PageDown"] * (number // 10), *["ArrowDown"] * (number % 10))
        page.mouse.wheel(0, -110)
        expect(page.locator(".count")).to_have_text(f"slice {number} of {ct.shape[2]}")
        expect(page.locator(".values")).to_have_text(f"CT {ct.dataobj[tuple(voxel)]:g} HU")
        drag(page, place, np.add(place, (100, 0)), button="right")
        assert float(page.get_by_label("Window width").input_value()) > 500
        page.get_by_label("Window preset").select_option(label="CT liver")
        page.locator(".viewport").focus()
        press(reader.page, "f")
        expect(page.locator(".pane .title")).to_have_text("CT with PET, axial")
        page.mouse.click(*place)
        expect(page.locator(".values")).to_contain_text("SUVbw")
        page.reload()
        ready(page, "Case 1 of 1")
        expect(page.locator(".pane .title")).to_have_text("CT with PET, axial")
        expect(page.locator(".count")).to_have_text(f"slice {number} of {ct.shape[2]}")
        expect(page.get_by_label("Window width")).to_have_value("150")
        press(page, "c", "ArrowDown")
        expect(page.locator(".link-note")).to_contain_text("Linked exactly")
        expect(page.locator(".count")).to_have_text([f"slice {number + 1} of {ct.shape[2]}"] * 2)
        reader.submit("tumour")
    [episode] = episodes_of(tmp_path / "run")
    assert episode["submission"]["evidence"]["point_ras_mm"] == pytest.approx(point, abs=0.3)
    assert values_of(served.results, "strict", "grounded") == [1, 1]
    assert overread.replay(tmp_path / "run").difference is None


def longest_axial_mm(voxels):
    """The greatest distance between the centres of 1 mm voxels in one slice, and half a voxel at each end."""
    slices = (voxels[voxels[:, 2] == k, :2] for k in set(voxels[:, 2]))
    return 1 + max(cdist(each, each).max() for each in slices)


def test_real_ms_lesions_are_marked_in_each_plane_at_a_pixel_ratio_of_two(browser, data, tmp_path):
    patient = data / "ms-lesions/cross-sectional/patient26"
    flair, mask = (nibabel.load(patient / f"{name}.nii.gz") for name in ("flair", "lesions"))
    row = {"id": "s", "label": "MS", "FLAIR": patient / "flair.nii.gz", "mask": patient / "lesions.nii.gz"}
    bench = import_studies(tmp_path, [row], ask="findings", options=["MS", "normal"], min_diameter_mm=0)
    labels, count = ndimage.label(np.asarray(mask.dataobj), np.ones((3, 3, 3)))
    boxes, largest = ndimage.find_objects(labels), np.argsort(-np.bincount(labels.ravel())[1:])[:3]
    voxels = [deepest_voxel(np.pad(labels[boxes[n]] == n + 1, 1)) - 1 + [s.start for s in boxes[n]] for n in largest]
    values = flair.get_fdata(dtype=np.float32)
    top = 2 * float(max(values[tuple(voxel)] for voxel in voxels))
    with reading(bench, tmp_path / "run") as served, reader_at(browser, served.url, flair, pixel_ratio=2) as reader:
        page, points = reader.page, reader.ras_of(voxels)
        for plane, voxel, point in zip(("coronal", "sagittal"), voxels, points, strict=False):
            control(page, plane.title()).click()
            reader.set_window(top, top / 2)
            reader.slide_to(point, plane)
            place = reader.place(point, plane)
            reader.zoom(place)  # This leaves the point under the pointer, and the drag takes it along.
            drag(page, place, moved := np.add(place, (-30, 20)), button="middle")
            reader.settle()
            assert reader.grey_at(moved) == pytest.approx(255 * values[tuple(voxel)] / top, abs=4)
            page.mouse.click(*moved)
            press(reader.page, "0")

        # By keyboard alone. The crosshair starts in the middle, and moves by ten pixels or by one.
        reader.slide_to(points[2])
        away = np.rint(reader.place(points[2]) - reader.place(reader.middle)).astype(int)
        for pixels, arrows in zip(away, (("Left", "Right"), ("Up", "Down")), strict=True):
            key, (tens, ones) = f"Shift+Arrow{arrows[int(pixels > 0)]}", divmod(abs(pixels), 10)
            press(reader.page, *[key] * tens, *[f"Control+{key}"] * ones)
        press(reader.page, "Space", "r")
        drag(page, *(reader.place(points[2] + np.multiply(side, (3, 4, 0))) for side in (-1, 1)))
        press(reader.page, "m")

        # In three planes, the other two go to a mark. The mirror image of a lesion is a false mark.
        press(reader.page, "t")
        mirrored = points[2] * (-1, 1, 1)
        assert not labels[180 - voxels[2][0], voxels[2][1], voxels[2][2]]
        reader.settle()
        page.mouse.click(*reader.place(mirrored))
        expect(page.locator(".sagittal .count")).to_have_text(f"slice {reader.number_of(mirrored, 'sagittal')} of 182")
        press(reader.page, "t")
        reader.submit("MS", despite="marks have no size")
    [episode] = episodes_of(tmp_path / "run")
    findings = episode["submission"]["findings"]
    expected = np.array([*points, mirrored])
    assert np.array([finding["point_ras_mm"] for finding in findings]) == pytest.approx(expected, abs=0.3)
    assert findings[2]["diameter_mm"] == pytest.approx(10, abs=0.3)
    # A lesion without a size costs its whole diameter.
    errors = [longest_axial_mm(np.argwhere(labels[box] == n + 1)) for n, box in enumerate(boxes)]
    errors[largest[2]] = min(abs(errors[largest[2]] - findings[2]["diameter_mm"]), errors[largest[2]])
    scored = values_of(served.results, "lesion_recall", "grounded_recall", "false_marks")
    assert scored == pytest.approx([3 / count, 3 / count, 1])
    assert served.results.metrics["diameter_error_mm"].value == pytest.approx(np.mean(errors), abs=0.15)


@pytest.mark.parametrize(("level", "grounded"), [(120, 1), (5000, 0)])
def test_a_mark_lies_on_the_frame_on_screen_and_is_not_grounded_in_a_black_window(browser, tmp_path, level, grounded):
    scan = write_nifti(tmp_path / "ct.nii.gz", 20 + 200 * lesions(LARGE).astype(np.int16))
    row = {"id": "s", "label": "tumour", "CT": scan, "mask": write_nifti(tmp_path / "mask.nii.gz", lesions(LARGE))}
    bench, point = import_studies(tmp_path, [row], options=["normal", "tumour"]), np.array([21, 11, 27])
    with reading(bench, tmp_path / "run") as served, reader_at(browser, served.url, nibabel.load(scan)) as reader:
        reader.set_window(400, level)
        reader.slide_to(point)
        reader.page.route("**/api/call", lambda route: None)  # No further frame comes.
        press(reader.page, "PageDown")
        reader.page.mouse.click(*reader.place(point))
        reader.submit("tumour")
    [episode] = episodes_of(tmp_path / "run")
    assert episode["submission"]["evidence"]["point_ras_mm"] == pytest.approx(point, abs=0.2)
    assert values_of(served.results, "strict", "grounded") == [1, grounded]


def test_an_empty_recist_sum_is_questioned_and_an_earlier_ruler_sizes_no_mark(browser, tmp_path):
    row = {"id": "s", "label": "liver"}
    for series, mask, box in (("before", "prior_mask", np.s_[5:25, 20, 20]), ("after", "mask", np.s_[5:15, 20, 20])):
        row[series] = write_nifti(tmp_path / f"{series}.nii.gz", 20 + 200 * lesions(box).astype(np.int16))
        row[mask] = write_nifti(tmp_path / f"{mask}.nii.gz", lesions(box))
    bench = import_studies(
        tmp_path, [row], prior=["before"], aligned=["before", "after"], ask="findings", options=["liver", "lung"]
    )
    with (
        reading(bench, tmp_path / "run") as served,
        reader_at(browser, served.url, nibabel.load(row["after"])) as reader,
    ):
        page = reader.page
        expect(page.locator(".pane").first.locator(".corner:visible")).to_have_text(["R", "L", "A", "P", "S 1.0 mm"])
        press(page, "1", "2", "Shift+Digit3")
        page.mouse.click(*reader.place(np.array([-19, 1, 1])))
        press(page, "r")
        beside = [page.locator(".viewport").last.bounding_box()["x"], 0]
        drag(page, *(reader.place(np.array([r, 1, 1])) + beside for r in (-30, 10)))
        expect(page.get_by_role("status")).to_contain_text("The ruler measures 40")
        expect(page.get_by_label("Diameter of mark 1 in mm")).to_be_empty()
        page.get_by_label("earlier study (mm)").fill("43")
        press(page, "Escape", "Enter")
        expect(page.locator("#message")).to_contain_text("later study” is empty")
        expect(page.get_by_label("later study (mm)")).to_be_in_viewport()
        page.get_by_label("later study (mm)").fill("19,5")
        press(page, "Escape", "Enter")
        submit_despite(page, "One mark has no size")
        expect(page.get_by_text("You have finished")).to_be_visible(timeout=60_000)
    # The lesion shrinks from 40 mm to 20 mm, which is a partial response.
    assert values_of(served.results, "task", "sum_of_diameters_error_mm") == pytest.approx([1, (3 + 0.5) / 2], abs=0.06)


def test_a_follow_up_opens_linked_by_hand_and_takes_marks_only_on_the_later_study(browser, tmp_path):
    later = write_nifti(tmp_path / "after.nii.gz", 20 + 200 * lesions(LARGE).astype(np.int16))
    higher = nibabel.affines.from_matvec(np.eye(3), (0, 0, 100)) @ AFFINE
    before = write_nifti(tmp_path / "before.nii.gz", 20 + lesions(LARGE).astype(np.int16), higher)
    row = {"id": "s", "label": "grown", "before": before, "after": later}
    row["mask"] = write_nifti(tmp_path / "mask.nii.gz", lesions(LARGE))
    bench = import_studies(tmp_path, [row], prior=["before"], options=["grown", "stable"])
    with reading(bench, tmp_path / "run") as served, reader_at(browser, served.url, nibabel.load(later)) as reader:
        page = reader.page
        counts, note = page.locator(".count"), page.locator(".link-note")
        expect(page.locator(".pane .title")).to_have_text(["after (later), axial", "before (earlier), axial"])
        expect(note).to_contain_text("not yet aligned")
        press(reader.page, "Home", "ArrowDown")
        expect(counts).to_have_text(["slice 2 of 40"] * 2)
        press(reader.page, "l", "PageDown")
        expect(counts).to_have_text(["slice 12 of 40", "slice 2 of 40"])
        press(reader.page, "l")
        expect(note).to_contain_text("by your offset")
        page.locator(".viewport").last.click()
        expect(page.get_by_role("status")).to_contain_text("Mark on after")
        expect(page.get_by_text("No marks yet.")).to_be_visible()
        press(reader.page, "ArrowDown")
        expect(counts).to_have_text(["slice 13 of 40", "slice 3 of 40"])
