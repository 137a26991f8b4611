import numpy as np
import pytest
import shapely

from overread.core.writer import writing
from overread.datasets.synthetic import DEMOS
from overread.imaging.geometry import Grid
from overread.imaging.outlines import Outline
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import stripped
from overread.suites.study.types import StoredGrid, StudyCase, StudyReference, StudySeries
from tests.support.audits import examples_of, publish, suite_findings
from tests.support.slides import write_asap, write_slide
from tests.support.studies import import_studies, lesions

# R, A and S run from 100 to 178 mm, so a mask read as LPS misses the scan.
GRID = Grid((40, 40, 40), np.array([[2.0, 0, 0, 100], [0, 2, 0, 100], [0, 0, 2, 100], [0, 0, 0, 1]]))
LESION, LUNG = np.s_[24:30, 9:15, 8:14], np.s_[10:16, 22:28, 20:40]
QUESTION = {"key": "answer", "text": "What is it?", "options": ["cyst", "normal", "tumour"]}


def scan():
    values = np.full(GRID.shape, -1000)
    values[6:34, 6:34], values[LESION], values[LUNG] = 40, 200, -1000
    return np.random.default_rng(0).normal(values, 10).astype(np.int16)


def study(folder, cases):
    """Each case is an id, a label, a mask or None, and what differs in its series."""
    with writing(folder / "bench") as writer:
        file = writer.store(*stripped(Volume(scan(), GRID)))
        for name, label, mask, *changes in cases:
            series = StudySeries(name="CT", file=file, space=0, geometry=StoredGrid.of(GRID)).model_copy(
                update=dict(*changes)
            )
            region = mask and writer.store(mask.to_bytes(), ".npz", half="private")
            writer.add(
                StudyCase(id=name, series=(series,), evidence_series=series.name),
                StudyReference(id=name, source_id=name, group=name, task="t", answers={"answer": label}, region=region),
            )
        return publish(writer, "study", kind="volumes", questions=[QUESTION], negative=["normal"])


def mask(box, moved=None):
    return Mask(lesions(box) > 0, GRID if moved is None else Grid(GRID.shape, moved @ GRID.affine_ras))


def shift(mm):
    return np.eye(4) + np.outer([0, 0, mm, 0], [0, 0, 0, 1])


@pytest.mark.parametrize(
    ("label", "region", "expected"),
    [
        ("tumour", mask(LESION), []),
        ("tumour", mask(LUNG), []),
        ("tumour", mask(np.s_[:0]), ["mask_empty"]),
        ("tumour", mask(LESION, shift(500)), ["mask_outside"]),
        ("tumour", mask(LESION, shift(-24)), ["mask_partly_outside"]),
        ("tumour", mask(LESION, np.diag([-1.0, -1, 1, 1])), ["mask_outside_mirrored"]),
        ("tumour", mask(np.s_[0:5, 0:5, 10:15]), ["mask_blank"]),
        ("tumour", mask(np.s_[10:16, 9:15, 8:14]), ["mask_mirrored"]),
        ("tumour", mask(np.s_[4:36, 4:36, :]), ["mask_large"]),
        ("normal", mask(LESION), ["mask_on_negative"]),
    ],
)
def test_each_planted_mask_gives_its_own_finding_and_no_other(tmp_path, label, region, expected):
    assert examples_of(study(tmp_path, [("a", label, region)])) == {check: ["a"] for check in expected}


def test_a_positive_without_a_mask_is_named_and_a_negative_is_not(tmp_path):
    cases = [("a", "tumour", mask(LESION)), ("b", "tumour", None), ("c", "normal", None)]
    assert examples_of(study(tmp_path, cases)) == {"mask_missing": ["b"]}


@pytest.mark.parametrize(("step", "expected"), [(1, {"mask_fixed_point": list("abcd")}), (7, {})])
def test_masks_that_share_a_point_are_found(tmp_path, step, expected):
    boxes = (np.s_[18:22, 17:21, 8 + step * n : 14 + step * n] for n in range(4))
    cases = [(name, "tumour", mask(box)) for name, box in zip("abcd", boxes, strict=True)]
    assert examples_of(study(tmp_path, cases)) == expected


def with_slices(count):
    return {"geometry": StoredGrid.of(Grid((40, 40, count), GRID.affine_ras))}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda n: {"name": "CT pre-op" if n % 2 else "CT"}, {"series_give_label": "names of the series"}),
        (lambda n: with_slices(40 + n + 50 * (n % 2)), {"series_hint_label": "number of slices (100%)"}),
        (lambda n: {"name": f"CT {n}", **with_slices(40 + n)}, {}),
    ],
)
def test_series_that_tell_the_label_are_found_and_mere_variety_is_not(tmp_path, change, expected):
    cases = [(f"c{n}", ("cyst", "tumour")[n % 2], None, change(n)) for n in range(20)]
    findings = suite_findings(study(tmp_path, cases))
    assert findings.keys() == expected.keys()
    assert all(words in findings[check].message for check, words in expected.items())


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((300, 100, 360, 160), []),
        ((10, 300, 60, 380), ["mask_blank"]),
        ((152, 100, 212, 160), ["mask_mirrored"]),
        ((900, 900, 950, 950), ["mask_outside"]),
        (None, ["mask_empty"]),
    ],
)
def test_outlines_are_held_against_the_tissue(tmp_path, box, expected):
    pixels = np.full((400, 512, 3), 242)
    pixels[40:360, 90:420], pixels[100:160, 300:360] = (225, 150, 190), (110, 50, 140)
    write_slide(tmp_path / "s.tif", np.random.default_rng(0).normal(pixels, 1).astype(np.uint8))
    outline = Outline(shapely.box(*box) if box else shapely.Polygon())
    with writing(tmp_path / "bench") as writer:
        file = writer.include([tmp_path / "s.tif"], copy=False)
        series = StudySeries(name="HE", file=file, space=0, bounds_px=(0, 0, 512, 400))
        region = writer.store(outline.to_bytes(), ".json", half="private")
        writer.add(
            StudyCase(id="a", series=(series,), evidence_series="HE"),
            StudyReference(id="a", source_id="a", group="a", task="t", answers={"answer": "tumour"}, region=region),
        )
        bench = publish(writer, "study", kind="slides", questions=[QUESTION])
    assert list(examples_of(bench)) == expected


def test_on_the_real_slide_glass_is_told_from_tissue(data, tmp_path):
    rows = []
    for name, (x, y) in {"tissue": (1100, 1900), "glass": (1900, 100)}.items():
        write_asap(tmp_path / f"{name}.xml", {"Tumor": [[(x, y), (x + 200, y + 50), (x + 100, y + 250)]]})
        slide = data / "whole-slide/CMU-1-Small-Region.svs"
        rows.append({"id": name, "label": "drawn", "HE": slide, "mask": f"{name}.xml"})
    assert examples_of(import_studies(tmp_path, rows)) == {"mask_blank": ["glass"]}


def test_real_contours_raise_nothing(data, tmp_path):
    folders = {
        f"{p}-{m}": data / "soft-tissue-sarcoma-ibsi" / p / m / "dicom"
        for p, m in (("STS_001", "PET"), ("STS_002", "CT"))
    }
    rows = [{"id": name, "label": "sarcoma", "scan": at / "image", "mask": at / "mask"} for name, at in folders.items()]
    assert examples_of(import_studies(tmp_path, rows)) == {}


def test_the_demos_volumes_raise_nothing(tmp_path):
    with writing(tmp_path / "bench") as writer:
        writer.publish(DEMOS["study-volumes"].generate(writer))
    assert examples_of(tmp_path / "bench") == {}
