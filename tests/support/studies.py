"""Small generated studies."""

import csv

import nibabel
import numpy as np

import overread
from overread.core.benchmark import Benchmark
from overread.core.environment import Referee
from overread.runner.plan import Plan
from tests.support.benchmarks import write_lines
from tests.support.slides import write_asap, write_slide

# 2 mm voxels, with R, A and S from -39 to 39 mm.
AFFINE = np.array([[2.0, 0, 0, -39], [0, 2, 0, -39], [0, 0, 2, -39], [0, 0, 0, 1]])
# Their voxels cover R 14 to 26, A 4 to 16, S 20 to 32; and R -30 to -24, A -30 to -24, S -20 to -14.
LARGE, SMALL = np.s_[27:33, 22:28, 30:36], np.s_[5:8, 5:8, 10:13]
IN_LARGE, IN_SMALL = (21.0, 11.0, 27.0), (-27.0, -27.0, -17.0)
# One voxel, which is too small to count as a finding.
SPECK, IN_SPECK = np.s_[20:21, 10:11, 20:21], (1.0, -19.0, 1.0)
# Left, top, right and bottom on a slide. At 10 microns a pixel their diagonals are 2, 1 and 0.2 mm.
FOCI, IN_FOCI = ((60, 60, 220, 180), (340, 300, 420, 360), (100, 400, 116, 412)), ((140, 120), (380, 330), (108, 406))
_FINDINGS = {"ask": "findings", "options": ["normal", "tumour"], "negative": ["normal"]}


def write_nifti(path, values, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(np.asarray(values), affine).to_filename(path)
    return path


def lesions(*boxes):
    mask = np.zeros((40, 40, 40), np.uint8)
    for box in boxes:
        mask[box] = 1
    return mask


def write_manifest(folder, rows):
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "manifest.csv"


def import_studies(folder, rows, **options):
    overread.import_benchmark("studies", write_manifest(folder, rows), out=folder / "bench", **options)
    return folder / "bench"


def one_study(folder, label="tumour", boxes=(LARGE, SMALL), **options):
    """The case "s", with the series CT and the options cyst, normal and tumour."""
    write_nifti(folder / "ct.nii.gz", 20 + 200 * lesions(*boxes).astype(np.int16))
    write_nifti(folder / "mask.nii.gz", lesions(*boxes))
    row = {"id": "s", "label": label, "CT": "ct.nii.gz", "mask": "mask.nii.gz"}
    return import_studies(folder, [row], options=["cyst", "normal", "tumour"], negative=["normal"], **options)


def findings_benchmark(folder, cases=None, **options):
    """A benchmark of volumes that asks for findings. `cases` maps ids to boxes; a case with none is "normal".

    By default, "s" has LARGE, SMALL and SPECK, "t" has SMALL, and "n" has no lesion.
    """
    rows = []
    for name, boxes in (cases or {"s": (LARGE, SMALL, SPECK), "t": (SMALL,), "n": ()}).items():
        scan = 20 + 200 * lesions(*boxes).astype(np.int16)
        scan[0, 0, 0] = 21 + len(rows)  # No two cases have the same image.
        write_nifti(folder / f"{name}.nii.gz", scan)
        mask = write_nifti(folder / f"{name}-mask.nii.gz", lesions(*boxes)).name if boxes else ""
        rows.append({"id": name, "label": "tumour" if boxes else "normal", "CT": f"{name}.nii.gz", "mask": mask})
    return import_studies(folder, rows, **_FINDINGS | options)


def findings_slides(folder, microns_per_pixel=10, min_diameter_mm=0.5, **options):
    """A benchmark of slides of 512 px that asks for findings: "s" has the FOCI, and "n" is "normal"."""
    rows = []
    for name, foci in {"s": FOCI, "n": ()}.items():
        pixels = np.full((512, 512, 3), 245, np.uint8)
        pixels[20:492, 20:492] = (230, 170, 200)
        for left, top, right, bottom in foci:
            pixels[top:bottom, left:right] = (90, 40, 130)
        write_slide(folder / f"{name}.tiff", pixels, microns_per_pixel=microns_per_pixel)
        rows.append({"id": name, "label": "tumour" if foci else "normal", "HE": f"{name}.tiff"})
    corners = [[(left, top), (right, top), (right, bottom), (left, bottom)] for left, top, right, bottom in FOCI]
    rows[0]["mask"] = write_asap(folder / "s.xml", {"Tumor": corners}).name
    return import_studies(folder, rows, min_diameter_mm=min_diameter_mm, **_FINDINGS | options)


def at(point, **slices):
    """Complete evidence for a point, with some key slices elsewhere if given."""
    r, a, s = point
    return {"point_ras_mm": [r, a, s], "key_slices_mm": {"axial": s, "coronal": a, "sagittal": r} | slices}


def score_one(bench, answer, evidence=None, name="run", **arguments):
    submission = write_lines(bench.parent / f"{name}.jsonl", [{"id": "s", "answer": answer, "evidence": evidence}])
    return overread.score(bench, submission, out=bench.parent / name, **arguments)


def values_of(results, *keys):
    return [results.metrics[key].value for key in keys]


def drive(bench, agent, **options):
    """Play the benchmark's first case without recording it, and return what `agent` returns."""
    plan = Plan(Benchmark(bench), options)
    referee = Referee(plan.suite.scene(plan.assignments[0], plan.public), overread.Budget())
    try:
        return agent(overread.Environment(referee, plan.assignments[0].id))
    finally:
        referee.episode("test", 0)
