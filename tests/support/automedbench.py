"""Small stand-in data, staged as each of AutoMedBench's 13 tasks stages its own.

`stage(root, task)` writes under `root/data`. The layouts follow the published staging scripts; all content is ours.
"""

import csv
import json
from functools import partial

import numpy as np
import yaml
from PIL import Image

from tests.support.imaging_tracks import block, nifti, npy, put

REPORTS = (
    "The lungs are clear. No pleural effusion or pneumothorax. The heart is of normal size.",
    "There is a small left pleural effusion with atelectasis beside it. No pneumothorax.",
    "Moderate cardiomegaly with mild pulmonary edema. A central line ends in the vena cava.",
    "Consolidation in the right lower lobe suggests pneumonia. The heart is of normal size.",
)
OPEN_ANSWERS = ("yes", "left lung", "No", "2.5 cm", "axial", "no")


def _json(path, content):
    put(path, json.dumps(content).encode())


def _table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (48, 64), np.uint8)).save(path)


def _scan(seed):
    return nifti(np.random.default_rng(seed).integers(-200, 300, block(0, 0).shape).astype(np.int16))


def _organs(data, count, *, private):
    """The last case has no lesion."""
    rows = []
    for n in range(count):
        case, sick = f"Cruz_{n + 1:08}", n < count - 1
        put(data / "public" / case / "ct.nii.gz", _scan(n))
        put(data / private / case / "organ.nii.gz", nifti(block(1, 8 + n % 4)))
        put(data / private / case / "lesion.nii.gz", nifti(block(2, 4 + n % 4, int(sick))))
        rows.append({"patient_id": case, "organ": "organ", "lesion_present": int(sick)})
    _table(data / "private/ground_truth.csv", rows)


def _tissues(data, count):
    """The first case lacks the last tissue."""
    for n in range(count):
        put(data / f"public/sub-{n:03}/t2w.nii.gz", _scan(n))
        labels = sum(block(label + n % 3, label + n % 3 + 1, label) for label in range(1, 8 if n else 7))
        put(data / f"private/sub-{n:03}/dseg.nii.gz", nifti(labels.astype(np.uint8)))


def _slices(data, count, *, low, span, step):
    rows, (y, x) = [], np.mgrid[:48, :48]
    for n in range(count):
        case, noise = f"PAT_{n + 1:06}", np.random.default_rng(n).normal(0, 0.02 * span, (48 // step, 48 // step))
        clean = (low + span * (0.5 + np.sin(x / (4 + n)) * np.cos(y / 5) / 3)).astype(np.float32)
        put(data / "public" / case / "input.npy", npy((clean[::step, ::step] + noise).astype(np.float32)))
        put(data / "private" / case / "reference.npy", npy(clean))
        rows.append({"patient_id": case, "data_range": span if n else ""})
    _table(data / "private/ground_truth.csv", rows)


def _radiographs(data, count):
    """Case n has n % 3 boxes."""
    rows = []
    for n in range(count):
        case = f"VINDR_{n + 1:06}"
        corners = [{"x1": 4.0 + n + 25 * k, "y1": 6.0, "x2": 20.0 + n + 25 * k, "y2": 30.0} for k in range(n % 3)]
        boxes = [{"class": "abnormality", "source_class": "Nodule/Mass", **each} for each in corners]
        _picture(data / "public" / case / "image.png", n)
        _json(data / "private" / case / "boxes.json", {"image_id": f"i{n}", "width": 64, "height": 48, "boxes": boxes})
        rows.append({"patient_id": case, "image_id": f"i{n}", "num_boxes": len(boxes), "has_finding": int(n % 3 > 0)})
    _table(data / "private/ground_truth.csv", rows)


def _studies(data, count):
    for split, size in (("test_mimic_100_v4", count), ("pilot_10", 2)):
        for n in range(size):
            case, views = f"CXR{n + 1:04}", [f"{view + 1:02}.jpg" for view in range(1 + n % 2)]
            for number, view in enumerate(views):
                _picture(data / split / "public" / case / "images" / view, 10 * n + number)
            manifest = {"case_id": case, "split_name": split, "image_count": len(views)}
            _json(data / split / "public" / case / "manifest.json", manifest | {"image_files": views})
            _json(data / split / "private" / case / "manifest.json", manifest)
            put(data / split / "private" / case / "report.txt", f"{REPORTS[n % len(REPORTS)]}\n".encode())


def _question(data, case, seed, asked, answer):
    for number, name in enumerate(asked.get("images") or asked["image_paths"]):
        _picture(data / "public" / case / name, 10 * seed + number)
    asked = {"question_id": case, "question": f"What does image {seed} show?", "split": "test", **asked}
    _json(data / "public" / case / "question.json", asked | {"medical_task": "t", "body_system": "unknown"})
    _json(data / "private" / case / "answer.json", {"question_id": case, **answer})


def _open_questions(data, count):
    for n in range(count):
        answer = {"answer_text": OPEN_ANSWERS[n % len(OPEN_ANSWERS)], "answer_label": None}
        _question(data, f"q_{n:05}", n, {"image_paths": ["image.jpg"], "question_type": "open"}, answer)


def _choice(n, letters):
    options = {letter: f"Finding {number + 1}" for number, letter in enumerate(letters)}
    label = letters[n % len(letters)]
    return {"options": options}, {"answer_label": label, "answer_text": options[label]}


def _frames(data, count):
    for n in range(count):
        asked, answer = _choice(n, "ABCDEF"[: 4 + n % 3])
        _question(data, f"frames-{n}", n, asked | {"image_paths": ["frame_1.jpg", "frame_2.jpg"]}, answer)


def _exam(data, count):
    """`count` questions of the test split, and two of the dev split that sort before them."""
    rows = []
    for n in range(count + 2):
        case, split = f"MM-{n}", "dev" if n < 2 else "test"
        asked, answer = _choice(n, "ABCDE")
        _question(data, case, n, asked | {"images": [f"images/{case}-a.jpeg"], "split": split}, answer)
        rows.append({"question_id": case, "answer_label": answer["answer_label"], "split": split})
    _table(data / "private/ground_truth.csv", rows)
    put(data / "smoke_ids.txt", b"MM-2\n")


_CT = {"input_filename": "ct.nii.gz", "modality": "CT"}
_TISSUES = {
    "task_type": "multiclass",
    "input_filename": "t2w.nii.gz",
    "tissue_labels": {n: f"t{n}" for n in range(1, 8)},
}
_OPEN, _CHOICE = {"answer_mode": "open_ended"}, {"answer_mode": "multiple_choice", "valid_labels": list("ABCDE")}
# Each task's data folder, how it is staged, and the fields of its configuration that decide how it is read.
TASKS = {
    "kidney-seg-task": ("CruzAbdomen_Kidney", partial(_organs, private="private/masks"), _CT | {"organ": "kidney"}),
    "liver-seg-task": ("CruzAbdomen_Liver", partial(_organs, private="private"), _CT | {"organ": "liver"}),
    "pancreas-seg-task": ("CruzAbdomen_Pancreas", partial(_organs, private="private"), _CT | {"organ": "pancreas"}),
    "feta-seg-task": ("CruzMRI_Feta", _tissues, _TISSUES),
    "ldct-denoising-task": ("LDCT_SimNICT", partial(_slices, low=-1024, span=4000, step=1), {}),
    "mri-sr-task": ("MRI_SR_SRMRI", partial(_slices, low=0, span=1, step=2), {}),
    "vindr-cxr-det-task": ("VinDrCXR_Detection10", _radiographs, {"iou_threshold": 0.5}),
    "mimic-cxr-report-task": ("MIMIC_CXR_Report", _studies, {"staged_split_name": "test_mimic_100_v4"}),
    "pathvqa-task": ("PathVQA", _open_questions, _OPEN),
    "vqa-rad-task": ("VQA_RAD", _open_questions, _OPEN),
    "slake-task": ("SLAKE_EN", _open_questions, _OPEN),
    "medframeqa-task": ("MedFrameQA", _frames, _CHOICE),
    "medxpertqa-mm-task": ("MedXpertQA_MM", _exam, _CHOICE),
}


def stage(root, task, count=6):
    """Write the task's data under `root/data`, and return its folder there."""
    name, write, _ = TASKS[task]
    write(root / "data" / name, count)
    return root / "data" / name


def task_folder(root, task, files=None, **config):
    """Write a stand-in for the task's own folder, as deep under `root` as the published one lies, and return it."""
    name, _, fields = TASKS[task]
    folder = root / ("track/tasks" if "answer_mode" in fields else "track") / task
    config = {"task_id": task, "task_description": "Do the task.", "data_dir_name": name, **fields, **config}
    for file, text in {"config.yaml": yaml.safe_dump(config), **(files or {})}.items():
        put(folder / file, text.encode())
    return folder
