"""Dice with HD95, SSIM and mAP, on synthetic data. The peers come with the `bench` extra."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.testing import assert_allclose
from scipy import ndimage

from benchmarks.speed import Row, race
from overread.core.benchmark import Item
from overread.metrics import segmentation_scores, ssim
from overread.suites.research.scoring import case_score
from overread.suites.research.tracks.detection import TRACK
from overread.suites.research.types import ResearchCase, ResearchReference

SHAPE, SPACING_MM = (500, 400, 120), (0.8, 0.8, 2.5)
# Centres and half-axes in millimetres.
ORGANS = {
    "liver": ((125, 140, 195), (85, 80, 70)),
    "spleen": ((315, 200, 210), (35, 48, 48)),
    "right kidney": ((130, 225, 85), (28, 30, 52)),
    "left kidney": ((275, 225, 95), (28, 30, 52)),
    "stomach": ((265, 105, 200), (48, 40, 52)),
    "pancreas": ((235, 155, 130), (65, 14, 17)),
    "aorta": ((210, 195, 150), (12, 12, 135)),
    "gallbladder": ((135, 85, 115), (15, 22, 20)),
}
IMAGES, BOXES, OBJECTS, SIDE = 5000, 100, 7, 1024
CLASSES = ("nodule", "mass", "effusion", "opacity", "fracture")


def rows() -> Iterator[Row]:
    yield from _segmentation()
    yield _similarity()
    yield _detection()


def abdomen() -> tuple[np.ndarray, np.ndarray]:
    """A prediction and its reference. Outlines err by about 2 mm, every other organ leaks, and two have an island."""
    random = np.random.default_rng(0)
    prediction, reference = np.zeros((2, *SHAPE), np.uint8)
    spacing = np.array(SPACING_MM)

    def waves(at: list[np.ndarray], length_mm: float) -> np.ndarray:
        """A smooth random field with a standard deviation of 1."""
        steps, phases = random.normal(0, 1 / length_mm, (8, 3)), random.uniform(0, 2 * np.pi, 8)
        parts = (sum(map(np.multiply, at, step)) + phase for step, phase in zip(steps, phases, strict=True))
        return sum(np.sin(part.astype(np.float32)) for part in parts) / 2

    for label, (centre, radii) in enumerate(np.array(list(ORGANS.values())), start=1):
        ends = np.clip([(centre + side * (1.3 * radii + 15)) / spacing for side in (-1, 1)], 0, SHAPE).astype(int)
        box = tuple(map(slice, *ends))
        at = [index * mm - middle for index, mm, middle in zip(np.ogrid[box], spacing, centre, strict=True)]
        level = np.sqrt(sum((along / radius) ** 2 for along, radius in zip(at, radii, strict=True)))
        depth_mm = (1 - level + 0.08 * waves(at, radii.mean() / 2)) * radii.min()
        error_mm = 1.5 * waves(at, 12) + 0.5 * waves(at, 3) + label % 2 * 8 * np.maximum(waves(at, 30) - 1, 0)
        reference[box][depth_mm > 0] = label
        prediction[box][depth_mm + error_mm > 0] = label
    prediction[330:342, 300:312, 60:64], prediction[90:100, 250:260, 20:23] = 1, 5
    # In the order in which NIfTI files are read.
    return np.asfortranarray(prediction), np.asfortranarray(reference)


def _segmentation() -> Iterator[Row]:
    import surface_distance
    import torch
    from monai.metrics import compute_dice, compute_hausdorff_distance

    pair, labels = abdomen(), range(1, len(ORGANS) + 1)
    # The peers get their masks ready made, in the memory order that suits them.
    masks = [[np.ascontiguousarray(array) == label for array in pair] for label in labels]
    results = {}

    def ours() -> None:
        results["ours"] = [(score.dice, score.hd95) for score in segmentation_scores(*pair, SPACING_MM).values()]

    def monai() -> None:
        results["monai"] = []
        for both in masks:
            tensors = [torch.from_numpy(mask)[None, None] for mask in both]
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                hd95 = compute_hausdorff_distance(*tensors, include_background=True, percentile=95, spacing=SPACING_MM)
            results["monai"].append((float(compute_dice(*tensors)), float(hd95)))

    def deepmind() -> None:
        results["deepmind"] = []
        for predicted, true in masks:
            distances = surface_distance.compute_surface_distances(true, predicted, SPACING_MM)
            hd95 = surface_distance.compute_robust_hausdorff(distances, 95)
            results["deepmind"].append((surface_distance.compute_dice_coefficient(true, predicted), hd95))

    for contestant in (ours, monai, deepmind):
        contestant()
    found, other = np.array(results["ours"]), np.array(results["deepmind"])
    assert_allclose(found, results["monai"], rtol=1e-6)
    assert_allclose(found[:, 0], other[:, 0], rtol=1e-6)
    # Its surfaces lie between voxels and are weighted by area, so its HD95 can only be near ours.
    assert_allclose(found[:, 1], other[:, 1], rtol=0, atol=np.linalg.norm(SPACING_MM))
    own, *peers = race(ours, monai, deepmind, rounds=3)
    for name, peer, target in zip(("MONAI", "surface-distance"), peers, (15, 6), strict=True):
        yield Row("Dice + HD95, 8 labels, 500 × 400 × 120", name, own, peer, target)


def _similarity() -> Row:
    from skimage.metrics import structural_similarity

    random = np.random.default_rng(0)
    clean = 0.5 + ndimage.gaussian_filter(random.normal(size=(512, 512)), 4)
    noisy = clean + random.normal(0, 0.03, clean.shape)

    def ours() -> float:
        return ssim(noisy, clean, data_range=1)

    def peer() -> float:
        return structural_similarity(noisy, clean, data_range=1, gaussian_weights=True, use_sample_covariance=False)

    assert_allclose(ours(), peer(), rtol=1e-9)
    return Row("SSIM, 512 × 512", "scikit-image", *race(ours, peer, rounds=51), 5)


def detections(folder: Path) -> tuple[list, list]:
    """The track's items and outputs. The same boxes go to `references.json` and `results.json`, in COCO's format."""
    random = np.random.default_rng(0)
    items, outputs, annotations, results = [], [], [], []

    def scattered(count: int) -> np.ndarray:
        corners = random.uniform(0, SIDE - 200, (count, 2))
        return np.hstack([corners, corners + random.uniform(40, 200, (count, 2))])

    def coco(image: int, kind: int, box: list[float]) -> dict:
        return {"image_id": image, "category_id": kind, "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}

    for image in range(IMAGES):
        true, kinds = scattered(OBJECTS).round(), random.integers(len(CLASSES), size=OBJECTS)
        # Three tries at each object; the rest are clutter with lower scores. Quarter pixels convert exactly.
        tries = np.tile(true, (3, 1)) + random.uniform(-18, 18, (3 * OBJECTS, 4))
        boxes = (np.vstack([tries, scattered(BOXES - len(tries))]).clip(0, SIDE) * 4).round() / 4
        said = np.append(np.tile(kinds, 3), random.integers(len(CLASSES), size=BOXES - len(tries)))
        lowering = np.where(np.arange(BOXES) < len(tries), 2, 40)
        scores = 0.99 * random.random(BOXES) ** lowering + 0.01 * random.random(BOXES)
        wanted = list(zip(kinds.tolist(), true.tolist(), strict=True))
        found = list(zip(said.tolist(), boxes.tolist(), scores.tolist(), strict=True))
        truth = {"width": SIDE, "height": SIDE, "boxes": [{"label": CLASSES[kind], "box": box} for kind, box in wanted]}
        name = str(image)
        reference = ResearchReference(id=name, source_id=name, group=name, task="detection", truth=truth)
        items.append(Item(ResearchCase(id=name, files={}), reference))
        listed = [
            {"class": CLASSES[kind], "x1": x1, "y1": y1, "x2": x2, "y2": y2, "score": score}
            for kind, (x1, y1, x2, y2), score in found
        ]
        (folder / name).write_text(json.dumps({"boxes": listed}))
        outputs.append({"prediction.json": folder / name})
        annotations += [coco(image, kind, box) for kind, box in wanted]
        results += [coco(image, kind, box) | {"score": score} for kind, box, score in found]
    for number, entry in enumerate(annotations, start=1):
        entry |= {"id": number, "iscrowd": 0, "area": entry["bbox"][2] * entry["bbox"][3]}
    references = {
        "images": [{"id": image, "width": SIDE, "height": SIDE} for image in range(IMAGES)],
        "categories": [{"id": kind, "name": name} for kind, name in enumerate(CLASSES)],
        "annotations": annotations,
    }
    (folder / "references.json").write_text(json.dumps(references))
    (folder / "results.json").write_text(json.dumps(results))
    return items, outputs


def our_map(items: list, outputs: list) -> float:
    """As the research suite: read and check each file, match, tally for every metric, and pool the cases' records."""
    track = TRACK({"classes": list(CLASSES)})
    marked = track.score(items, outputs, None, 0)
    scores = list(map(case_score, (item.case.id for item in items), outputs, marked))
    return track.metrics[0].over(scores)


def peer_map(folder: Path) -> float:
    """With our one threshold and one range of areas, where its default is ten and four."""
    from faster_coco_eval import COCO, COCOeval_faster

    references = COCO(str(folder / "references.json"))
    work = COCOeval_faster(references, references.loadRes(str(folder / "results.json")), "bbox")
    work.params.iouThrs, work.params.maxDets = np.array([0.5]), [BOXES]
    work.params.areaRng, work.params.areaRngLbl = [[0, 1e10]], ["all"]
    work.evaluate()
    work.accumulate()
    return float(work.eval["precision"].mean())


def _detection() -> Row:
    with TemporaryDirectory() as name:
        folder = Path(name)
        cases = detections(folder)
        assert_allclose(our_map(*cases), peer_map(folder), rtol=1e-6)
        times = race(lambda: our_map(*cases), lambda: peer_map(folder), rounds=3)
    return Row(f"mAP, {IMAGES:,} images × {BOXES} boxes, from files", "faster-coco-eval", *times, 1)
