"""Good, partial and malformed submissions for the stand-in data of `tests.support.automedbench`.

Each kind of submission is a function that alters the files of a fair one, which it gets as a list with one mapping of
names to contents for each case. Arrays and JSON values are encoded afterwards; bytes are written as they are.
"""

import gzip
import json
import math

import nibabel
import numpy as np

from tests.support.imaging_tracks import AFFINE, nifti, npy, put

ORGAN, LESION, LABELS, IMAGE, BOXES = "organ.nii.gz", "lesion.nii.gz", "dseg.nii.gz", "enhanced.npy", "prediction.json"


def _fair(private, n):
    """A case's outputs, a little off its references."""
    if (private / "boxes.json").exists():
        found = json.loads((private / "boxes.json").read_text())["boxes"]
        near = [box | {"x1": box["x1"] + 1 + 9 * (n == 4), "score": 0.9 - n / 10} for box in found]
        return {BOXES: {"boxes": [*near, _box(score=0.45)]}}
    if (private / "reference.npy").exists():
        clean = np.load(private / "reference.npy")
        return {IMAGE: clean + np.random.default_rng(n).normal(0, np.ptp(clean) / 110, clean.shape).astype(np.float32)}
    masks = {path.name: np.asarray(nibabel.load(path).dataobj) for path in private.iterdir()}
    return {name: np.roll(mask, 1 + (n + len(name)) % 2, axis=1) for name, mask in masks.items()}


def _box(**fields):
    return {"class": "abnormality", "x1": 40, "y1": 35, "x2": 60, "y2": 45, **fields}


def _changed(name, change, cases=(1,), to=None):
    """Replace one file of some cases by `change` of it, perhaps under another name. None deletes it."""

    def alter(files):
        for n in range(len(files)) if cases == "all" else cases:
            files[n][to or name] = change(files[n].pop(name))

    return alter


def _beside(name, content):
    return lambda files: files[1].update({name: content(files[1])})


def _any_file(name):
    return {
        "fair": lambda files: None,
        "nothing": lambda files: [each.clear() for each in files],
        "a missing case": lambda files: files[1].clear(),
        "an extra file": _beside("notes.txt", lambda files: b"hello"),
        "a corrupt file": _changed(name, lambda content: b"\x1f\x8b no such thing"),
        "an empty file": _changed(name, lambda content: b""),
        "a cut file": _changed(name, lambda content: _encoded(name, content)[:60]),
    }


def _with_value(value):
    def change(values):
        values = values.astype(np.float32)
        values.flat[5] = value
        return values

    return change


def _scaled(mask):
    """Floats under an integer header, as saving with the scan's header gives them."""
    return gzip.compress(nibabel.Nifti1Image(mask.astype(np.float32), AFFINE, dtype=np.int16).to_bytes())


def _masks(name):
    return _any_file(name) | {
        "another shape": _changed(name, lambda mask: mask[1:]),
        "swapped axes": _changed(name, lambda mask: mask.transpose(1, 0, 2)),
        "a fourth axis": _changed(name, lambda mask: mask[..., None]),
        "another affine": _changed(name, lambda mask: nifti(mask, np.eye(4)), "all"),
        "no affine": _changed(name, lambda mask: nifti(mask, None)),
        "other labels": _changed(name, lambda mask: mask * 9),
        "fractions": _changed(name, lambda mask: mask * np.float32(0.95)),
        "NaN": _changed(name, _with_value(np.nan)),
        "a negative value": _changed(name, _with_value(-1)),
        "empty masks": _changed(name, np.zeros_like, "all"),
        "poor masks": _changed(name, lambda mask: np.roll(mask, 2, axis=2), "all"),
        "not compressed": _changed(name, lambda mask: gzip.decompress(nifti(mask))),
        "scaled": _changed(name, _scaled, "all"),
    }


def _boxes(change, cases=(1,)):
    return _changed(BOXES, lambda content: {"boxes": change(content["boxes"])}, cases)


def _each_box(cases=(1,), without="", **fields):
    return _boxes(lambda boxes: [{k: v for k, v in (box | fields).items() if k != without} for box in boxes], cases)


SUBMISSIONS = {
    LESION: _masks(LESION)
    | {
        "a missing organ mask": _changed(ORGAN, lambda mask: None),
        "no organ masks": _changed(ORGAN, lambda mask: None, "all"),
        "a missing lesion mask": _changed(LESION, lambda mask: None),
        "an organ of another shape": _changed(ORGAN, lambda mask: mask[1:]),
        "an organ with other labels": _changed(ORGAN, lambda mask: mask * 2),
        "a corrupt organ mask": _changed(ORGAN, lambda mask: b"no"),
        "an invented lesion": _changed(LESION, np.ones_like, (-1,)),
        "lesions under the organ's name": _changed(LESION, lambda mask: mask, "all", "kidney_lesion.nii.gz"),
        "a second organ mask": _beside("liver.nii.gz", lambda files: np.ones_like(files[ORGAN])),
    },
    LABELS: _masks(LABELS),
    IMAGE: _any_file(IMAGE)
    | {
        "one case only": lambda files: [each.clear() for each in files[1:]],
        "another shape": _changed(IMAGE, lambda image: image[1:]),
        "a third axis": _changed(IMAGE, lambda image: image[None]),
        "integers": _changed(IMAGE, lambda image: image.astype(np.int16)),
        "only integers": _changed(IMAGE, lambda image: image.astype(np.int16), "all"),
        "booleans": _changed(IMAGE, lambda image: image > 0.5),
        "64 bits": _changed(IMAGE, lambda image: image.astype(np.float64), "all"),
        "16 bits": _changed(IMAGE, lambda image: image.astype(np.float16), "all"),
        "NaN": _changed(IMAGE, _with_value(np.nan)),
        "infinity": _changed(IMAGE, _with_value(np.inf)),
        "a huge value": _changed(IMAGE, _with_value(1e30)),
        "constant": _changed(IMAGE, np.zeros_like, "all"),
        "inverted": _changed(IMAGE, lambda image: 2 * image.mean() - image, "all"),
        "an offset": _changed(IMAGE, lambda image: image + np.ptp(image) / 100, "all"),
    },
    BOXES: _any_file(BOXES)
    | {
        "no boxes": _boxes(lambda boxes: [], "all"),
        "equal scores": _each_box("all", without="score"),
        "other class names": _each_box((1, 2), **{"class": " Nodule "}),
        "two other classes": _boxes(lambda boxes: [box | {"class": f"c{n}"} for n, box in enumerate(boxes)], "all"),
        "no class": _each_box(without="class"),
        "an empty class": _each_box(**{"class": ""}),
        "doubled boxes": _boxes(lambda boxes: boxes * 2, "all"),
        "1,200 boxes": _boxes(lambda boxes: boxes + [_box(score=0.1)] * 1200),
        "outside the image": _each_box(x1=-1),
        "inverted corners": _each_box(x1=63),
        "a score of 90": _each_box(score=90),
        "a score as text": _each_box(score="0.7"),
        "a NaN corner": _each_box(x2=math.nan),
        "a NaN score": _each_box(score=math.nan),
        "a corner as text": _each_box(x1="5"),
        "a missing corner": _each_box(without="y2"),
        "a missing corner without references": _each_box((0,), without="y2"),
        "another key": _changed(BOXES, lambda content: {"detections": content["boxes"]}),
        "a bare list": _changed(BOXES, lambda content: content["boxes"]),
        "a byte order mark": _changed(BOXES, lambda content: json.dumps(content).encode("utf-8-sig")),
    },
}


def _encoded(name, content):
    if isinstance(content, bytes):
        return content
    return {"gz": nifti, "npy": npy, "json": lambda value: json.dumps(value).encode()}[name.rpartition(".")[2]](content)


def _private_folders(data):
    return sorted({path.parent for path in (data / "private").rglob("*.*") if path.suffix != ".csv"})


def kinds_for(data):
    """The kinds of submission that fit the staged data, by name."""
    outputs = _fair(_private_folders(data)[0], 0)
    return next(kinds for name, kinds in SUBMISSIONS.items() if name in outputs)


def write_submission(data, kind, out):
    """Write one kind of submission as `out/<id>/<file>`, and return `out`."""
    folders = _private_folders(data)
    files = [_fair(folder, n) for n, folder in enumerate(folders)]
    kinds_for(data)[kind](files)
    for folder, contents in zip(folders, files, strict=True):
        (out / folder.name).mkdir(parents=True)
        for name, content in contents.items():
            if content is not None:
                put(out / folder.name / name, _encoded(name, content))
    return out
