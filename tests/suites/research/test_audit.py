import io

import numpy as np
import pytest
from PIL import Image

import overread
from overread.core.writer import writing
from overread.suites.research.types import ResearchCase, ResearchReference
from tests.support.audits import examples_of, publish
from tests.support.imaging_tracks import nifti, npy

BODY = np.pad(np.random.default_rng(0).normal(100, 5, (12, 12, 20)), ((6, 6), (6, 6), (0, 0))).astype(np.float32)
CLEAN = np.random.default_rng(1).random((16, 16))
FINDINGS = "The heart is enlarged. There is a small left effusion."


def cohort(folder, track, parameters, *cases):
    """Each case has any of `public` and `private` (bytes by name), `documents` and `truth`. They are a, b and c."""
    with writing(folder / "bench") as writer:
        for name, case in zip("abc", cases, strict=False):
            public, private = (
                {n: writer.store(c, n[n.index(".") :], half=half) for n, c in case.get(half, {}).items()}
                for half in ("public", "private")
            )
            writer.add(
                ResearchCase(id=name, files=public, documents=case.get("documents", {})),
                ResearchReference(
                    id=name, source_id=name, group=name, task=track, files=private, truth=case.get("truth", {})
                ),
            )
        return examples_of(publish(writer, "research", track=track, description="", parameters=parameters))


def label(box=np.s_[9:13, 9:13, 4:8], value=1):
    values = np.zeros(BODY.shape, np.uint8)
    values[box] = value
    return values


def segmented(mask, affine=None, **public):
    files = {"ct.nii.gz": nifti(BODY, np.eye(4))} | {f"{n}.nii.gz": nifti(v, np.eye(4)) for n, v in public.items()}
    return {"public": files, "private": {"dseg.nii.gz": nifti(mask, np.eye(4) if affine is None else affine)}}


SEGMENTATION = {"kind": "multiclass", "inputs": {"ct.nii.gz": ""}, "labels": {"liver": [1]}}
STORED_BACKWARDS = np.array([[-1.0, 0, 0, 23], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (segmented(label()), []),
        (segmented(label()[::-1], STORED_BACKWARDS), []),
        (segmented(label(value=0)), ["mask_empty"]),
        (segmented(label(value=2)), ["mask_unknown_label"]),
        (segmented(label(np.s_[:4, :4, 4:8])), ["mask_blank"]),
        (segmented(label()[:, :, :10]), ["mask_grid"]),
        (segmented(label(), np.diag([-1.0, -1, 1, 1])), ["mask_grid", "mask_outside_mirrored"]),
        (segmented(label(), hint=label().astype(np.float32)), ["reference_public"]),
    ],
)
def test_segmentation(tmp_path, case, expected):
    assert list(cohort(tmp_path, "segmentation", SEGMENTATION, case)) == expected


def test_a_training_label_that_is_another_cases_reference_names_that_case(tmp_path):
    other = label(np.s_[10:14, 9:13, 9:13])
    cases = segmented(label(), train_label=other), segmented(other)
    assert cohort(tmp_path, "segmentation", SEGMENTATION, *cases) == {"reference_public": ["b"]}


@pytest.mark.parametrize(
    ("given", "target", "expected"),
    [
        (CLEAN + 0.01 * CLEAN.T, CLEAN, []),
        (CLEAN.astype(np.float32), CLEAN, ["input_is_target", "reference_public"]),
        (CLEAN, np.zeros((16, 16)), ["target_flat"]),
        (CLEAN[:8], CLEAN, ["target_shape"]),
    ],
)
def test_enhancement(tmp_path, given, target, expected):
    files = {"public": {"input.npy": npy(given)}, "private": {"enhanced.npy": npy(target)}}
    case = files | {"truth": {"shape": [16, 16], "data_range": 1}}
    assert list(cohort(tmp_path, "enhancement", {"kind": "denoising"}, case)) == expected


def boxed(*boxes, width=100, name="cell", **rest):
    picture = io.BytesIO()
    Image.new("L", (100, 80)).save(picture, "PNG")
    truth = {"width": width, "height": 80, "boxes": [{"label": name, "box": box} for box in boxes]}
    return {"public": {"image.png": picture.getvalue()}, "truth": truth, **rest}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (boxed([0, 0, 100, 80]), []),
        (boxed([10, 10, 10, 30]), ["box_degenerate"]),
        (boxed([10, 10, 30, 81]), ["box_outside"]),
        (boxed([1, 1, 5, 5], width=200), ["box_image_size"]),
        (boxed([1, 1, 5, 5], [1, 1, 5, 5]), ["box_twice"]),
        (boxed([1, 1, 5, 5], name="dust"), ["box_unknown_class"]),
        (boxed([12, 14, 30, 44.5], documents={"meta.json": {"bbox": [12, 14, 18, 30.5]}}), ["reference_public"]),
    ],
)
def test_detection(tmp_path, case, expected):
    assert list(cohort(tmp_path, "detection", {"classes": ["Cell"]}, case)) == expected


def test_empty_reports_and_reports_in_a_public_file_are_found(tmp_path):
    cases = (
        {"truth": {"findings": FINDINGS}, "documents": {"manifest.json": {"indication": "Cough."}}},
        {"truth": {"findings": "XXXX."}},
        {"truth": {"findings": FINDINGS}, "public": {"prior.txt": f"FINDINGS:\n{FINDINGS.upper()}".encode()}},
    )
    assert cohort(tmp_path, "report", {}, *cases) == {"reference_empty": ["b"], "reference_public": ["c"]}


def test_an_answer_must_be_an_option_and_must_not_lie_beside_its_question(tmp_path):
    options = {"A": "cyst", "B": "abscess"}
    asked = {"question_id": "q", "question": "What?", "question_type": "choice", "options": options, "images": []}
    cases = (
        {"truth": {"answer": "A"}, "documents": {"question.json": asked}},
        {"truth": {"answer": "C"}, "documents": {"question.json": asked}},
        {"truth": {"answer": "B"}, "documents": {"question.json": asked, "notes.json": {"dx": "Abscess"}}},
    )
    assert cohort(tmp_path, "vqa", {}, *cases) == {"answer_not_an_option": ["b"], "reference_public": ["c"]}


@pytest.mark.parametrize(
    ("kind", "source", "options"),
    [
        ("msd", "msd-hippocampus", {"limit": 4}),
        ("enhancement", "soft-tissue-sarcoma-ibsi/STS_002/CT/dicom/image", {"degrade": "noise:40", "limit": 4}),
        ("vqa-rad", "vqa-rad", {"suite": "research", "split": "test", "limit": 12}),
        ("iu-xray", "iu-xray", {}),
        ("voc", "bccd", {"limit": 4}),
    ],
)
def test_real_data_raises_nothing(data, tmp_path, kind, source, options):
    overread.import_benchmark(kind, data / source, out=tmp_path / "bench", **options)
    assert examples_of(tmp_path / "bench") == {}
