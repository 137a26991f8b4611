"""AutoMedBench's scores of enhanced images: a blend of SSIM, PSNR and LPIPS, over the images that are there."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from overread.core.records import Record
from overread.core.score import NOT_OBSERVED, Metric
from overread.errors import Unavailable
from overread.imaging.volume import NPY_LOCK
from overread.metrics.perceptual import LPIPS
from overread.metrics.similarity import BEST_PSNR, ssim
from overread.suites.research.tracks.published import PublishedScore, Rating, delivery, twin

log = logging.getLogger(__name__)

METRICS = (
    twin("ssim", "SSIM", "The mean over the images that are there. The paper's tables give this as Task."),
    Metric("psnr_published", "PSNR as published", "The same mean.", unit="dB", best=BEST_PSNR, per_episode=True),
    Metric("lpips_published", "LPIPS as published", "The same mean.", higher_is_better=False, best=0, per_episode=True),
)


class RatingBand(Record):
    ssim_min: float
    psnr_min: float


class PublishedScale(Record):
    """How a task turns PSNR and LPIPS into fractions, and rates them. The defaults are for a task without its own."""

    psnr_window: tuple[float, float] = (20, 50)
    lpips_max: float = Field(default=1, gt=0)
    bands: dict[Literal["A", "B", "C"], RatingBand] = {}


# The published scorer holds these by the task's id, and not in the task's folder.
TASK_SCALES = {
    "ldct-denoising-task": PublishedScale(psnr_window=(30, 45), lpips_max=0.3),
    "mri-sr-task": PublishedScale(psnr_window=(20, 35), lpips_max=0.5),
}


class SubmittedImage(NamedTuple):
    path: Path
    reference: Callable[[], NDArray[Any]]
    data_range: float


class _Measured(NamedTuple):
    """One image's figures. NaN drops out of a mean."""

    valid: bool
    psnr: float
    ssim: float
    lpips: float


def score_images(
    images: Sequence[SubmittedImage], cases: int, scale: PublishedScale, lpips: LPIPS | None
) -> PublishedScore:
    """Score the files that exist for a cohort of `cases`. Task is unscored unless `lpips` can be computed."""
    reason = None if lpips else NOT_OBSERVED
    try:
        measured = [_measure(image, lpips) for image in images]
    except Unavailable as error:
        log.warning("Task as published is unscored. %s", error.detail)
        reason, measured = error.reason, [_measure(image, None) for image in images]
    unscored = dict.fromkeys(("task_published", "lpips_published"), reason) if reason else {}
    read = [each for each in measured if each]
    completed = sum(each.valid for each in read)
    if not completed or len(read) < len(measured):
        # One such file stops the published scorer, and its pipeline then records zeros.
        basis = "an image cannot be read or has another shape" if completed else "no image is valid"
        worst = {"ssim_published": 0.0, "psnr_published": 0.0, "lpips_published": 1.0}
        return PublishedScore(0.0, 0.0, 0.0, "F" if scale.bands else None, basis, worst, unscored, reweighs=True)
    decibels, similarity, distance = (_mean([getattr(each, name) for each in read]) for name in _Measured._fields[1:])
    distance = 1.0 if reason else distance
    low, high = scale.psnr_window
    task = float(np.clip([(decibels - low) / (high - low), similarity, 1 - distance / scale.lpips_max], 0, 1).mean())
    valid = completed == cases
    s4, s5 = delivery(completed / cases, valid=valid, has_results=math.isfinite(decibels))
    basis = f"SSIM {similarity:.4f}, PSNR {decibels:.3f} dB" if valid else "not every image is there and valid"
    rating = _rating(similarity, decibels, scale, valid=valid)
    parts = {"ssim_published": similarity, "lpips_published": distance}
    parts["psnr_published"] = decibels if math.isfinite(decibels) else 0.0
    return PublishedScore(0.0 if reason else task, round(s4, 4), s5, rating, basis, parts, unscored, reweighs=True)


def _rating(similarity: float, decibels: float, scale: PublishedScale, *, valid: bool) -> Rating | None:
    """The best band whose two thresholds are both reached."""
    if not scale.bands:
        return None
    met = (name for name, band in scale.bands.items() if similarity >= band.ssim_min and decibels >= band.psnr_min)
    return min(met, default="F") if valid else "F"


def _mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else 0.0


def _measure(image: SubmittedImage, lpips: LPIPS | None) -> _Measured | None:
    """The figures in 32-bit floats, as published. None for a file that holds no numbers in the reference's shape."""
    reference = image.reference().astype(np.float32)
    try:
        with NPY_LOCK:
            stored = np.lib.format.open_memmap(image.path, mode="r")
    except Exception:  # noqa: BLE001 (NumPy fails in a dozen ways on a corrupt header.)
        return None
    if stored.shape != reference.shape or stored.dtype.kind not in "biufc":
        return None
    with np.errstate(all="ignore"):
        valid = stored.dtype.kind == "f" and bool(np.isfinite(stored).all())
        values = np.array(stored.real, dtype=np.float32)
        error = float(np.mean((values - reference) ** 2))
        decibels = BEST_PSNR if error <= 1e-12 else float(10 * np.log10(image.data_range**2 / error))
    similarity = ssim(values, reference, data_range=image.data_range) if math.isfinite(error) else math.nan
    distance = lpips(values, reference) if lpips and np.isfinite(values).all() else math.nan
    return _Measured(valid, decibels, similarity, distance)
