"""The enhancement track: denoising and super-resolution of 2D images."""

import hashlib
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, JsonValue

from overread.core.files import Files
from overread.core.panel import Panel, Picture
from overread.core.records import Record
from overread.core.score import Metric, Tally
from overread.errors import InputError
from overread.imaging.geometry import Floats
from overread.imaging.slices import Window
from overread.imaging.volume import NPY_LOCK
from overread.metrics.perceptual import LPIPS
from overread.metrics.similarity import BEST_PSNR, psnr, ssim
from overread.suites.research.tracks import Outputs, Predictor, ScoredCase, Track, TrackTruth
from overread.suites.research.tracks.enhancement.published import METRICS, PublishedScale, SubmittedImage, score_images
from overread.suites.research.tracks.published import PublishedScore, SubmittedCohort
from overread.suites.research.types import ResearchItem

INPUT, OUTPUT = "input.npy", "enhanced.npy"
# This file tells the agent the output's shape, which may differ from case to case.
TARGET = "target.json"
MAX_PIXELS = 2**26
_LONGEST_HEADER = 4096
# NumPy evaluates the header as a literal, and fails in a dozen ways on a corrupt one. We need only these fields.
_DTYPE = re.compile(rb"""['"]descr['"]: *['"]([<>|=]?(?:[iu][1248]|f[248]))['"]""")
_ORDER = re.compile(rb"""['"]fortran_order['"]: *(True|False)""")
_SHAPE = re.compile(rb"""['"]shape['"]: *\(([0-9L, ]{0,200})\)""")
# Within float32's range, squares and their products stay finite in float64.
_LARGEST_VALUE = float(np.finfo(np.float32).max)
_KERNEL_RADIUS = 4
# An output counts as an interpolation if it differs from one by at most this share of that interpolation's error.
# This absorbs rounding, and is far below any change that moves a score.
_TRIVIAL_SHARE = 0.05


class EnhancementParameters(Record):
    kind: Literal["denoising", "super-resolution"]
    units: str = ""
    intensity_range: tuple[float, float] | None = Field(default=None, description="As the task states it.")
    data_range: float | None = Field(default=None, gt=0, description="Where all cases share one.")
    published: PublishedScale | None = Field(default=None, description="For a task of AutoMedBench.")


class EnhancementTruth(TrackTruth):
    shape: tuple[int, int]
    data_range: float = Field(gt=0)


class EnhancementTrack(Track):
    name = "enhancement"
    parameters_type = EnhancementParameters
    parameters: EnhancementParameters
    optional_scorers = ("lpips",)
    outputs = (OUTPUT,)
    published_metrics = METRICS
    metrics = (
        Metric("task", "Task", "The mean of each case's SSIM, clipped at 0."),
        Metric("ssim", "SSIM", "Structural similarity, with Gaussian weights. No case counts below 0."),
        Metric("psnr", "PSNR", "Peak signal-to-noise ratio. A case counts from 0 to 99.", unit="dB", best=BEST_PSNR),
    )

    def __init__(self, parameters: Mapping[str, JsonValue], scorers: Sequence[str] = ()) -> None:
        super().__init__(parameters, scorers)
        self._lpips = LPIPS() if scorers else None
        self.baseline_method = (
            "Non-local means, at the noise level estimated from each image."
            if self.parameters.kind == "denoising"
            else "Iterative back-projection: corrects an enlargement until it shrinks back to the input."
        )

    def _score_case(self, item: ResearchItem, outputs: Outputs, files: Files, repeat: int) -> ScoredCase:
        truth = EnhancementTruth.of(item)
        expected = f"{truth.shape[0]} x {truth.shape[1]} pixels, data range {truth.data_range:g}"
        try:
            output = _submitted(item, outputs)
        except InputError as error:
            nothing: dict[str, float | Tally] = {metric.key: 0.0 for metric in self.metrics}
            return ScoredCase(nothing, f"{OUTPUT} {error.cause}", expected=expected)
        reference = _reference(item, files)
        similarity = ssim(output, reference, data_range=truth.data_range)
        decibels = psnr(output, reference, data_range=truth.data_range)
        # A missing case counts 0, so a case that counted less would be better left out.
        clipped = min(max(similarity, 0.0), 1.0)
        return ScoredCase(
            {"task": clipped, "ssim": clipped, "psnr": max(decibels, 0.0)},
            answer=f"SSIM {similarity:.4f}, PSNR {decibels:.2f} dB",
            expected=expected,
            notes={"ssim": similarity, "trivial": _is_trivial(output, _input(item, files), reference)},
        )

    def as_published(self, cohort: SubmittedCohort) -> PublishedScore:
        images = [
            SubmittedImage(given[OUTPUT], partial(_reference, item, cohort.files), EnhancementTruth.of(item).data_range)
            for item, given in zip(cohort.items, cohort.outputs, strict=True)
            if given
        ]
        return score_images(images, len(cohort.items), self.parameters.published or PublishedScale(), self._lpips)

    def published_notes(self) -> list[str]:
        if not self._lpips:
            return ["Task and Overall as published blend in LPIPS, so they need --scorer lpips."]
        scale = self.parameters.published or PublishedScale()
        low, high = scale.psnr_window
        return [f"Task as published scales PSNR from {low:g} to {high:g} dB, and LPIPS from {scale.lpips_max:g} to 0."]

    def published(self, cases: Sequence[ScoredCase]) -> float:
        valid = [case.notes["ssim"] for case in cases if not case.problem]
        return min(max(fmean(valid), 0.0), 1.0) if valid else 0.0

    def _method_fits(self, valid: Sequence[ScoredCase]) -> tuple[bool, str]:
        trivial = sum(case.notes["trivial"] for case in valid)
        fact = f"{trivial} of {len(valid)} valid outputs are constant, or the input copied or interpolated"
        return 2 * trivial < len(valid), fact

    def blind(self, items: Sequence[ResearchItem], files: Files) -> tuple[Sequence[Predictor], str]:
        @cache
        def level() -> float:
            return float(np.median([np.median(_reference(item, files)) for item in items]))

        def constant(item: ResearchItem) -> dict[str, bytes]:
            return {OUTPUT: array_bytes(np.full(EnhancementTruth.of(item).shape, level(), np.float32))}

        def interpolated(kernel: str, item: ResearchItem) -> dict[str, bytes]:
            return {OUTPUT: array_bytes(_resized(_input(item, files), EnhancementTruth.of(item).shape, kernel))}

        otherwise = "or answers with the median intensity of the scored references everywhere."
        if self.parameters.kind == "denoising":
            return (partial(interpolated, "linear"), constant), f"Copies the input, {otherwise}"
        enlarged = [partial(interpolated, kernel) for kernel in ("linear", "cubic", "lanczos")]
        return (*enlarged, constant), f"Interpolates the input (linear, cubic or Lanczos), {otherwise}"

    def disguised(self, items: Sequence[ResearchItem], files: Files) -> Sequence[Predictor]:
        def shifted(item: ResearchItem) -> dict[str, bytes]:
            reference = _reference(item, files)
            plain = _resized(_input(item, files), EnhancementTruth.of(item).shape, "cubic")
            shift = 3 * _TRIVIAL_SHARE * np.sqrt(np.mean(np.square(reference - plain)))
            return {OUTPUT: array_bytes((plain + shift).astype(np.float32))}

        return (shifted,)

    def panel(self, item: ResearchItem, outputs: Outputs, files: Files) -> Panel:
        reference = _reference(item, files)
        low, high = np.percentile(reference, (0.5, 99.5)).tolist()
        window = Window(high - low or EnhancementTruth.of(item).data_range, (low + high) / 2)
        shown = {
            "Input": _resized(_input(item, files), EnhancementTruth.of(item).shape, "nearest"),
            "Reference": reference,
        }
        with suppress(InputError):
            shown["Output"] = _submitted(item, outputs)
        pictures = []
        for caption, values in shown.items():
            with np.errstate(over="ignore"):
                grey = window.grey(values.astype(np.float32))
            key = f"{item.case.id} {hashlib.sha256(grey.tobytes()).hexdigest()}"
            pictures.append(Picture(key, partial(Image.fromarray, grey), caption))
        return Panel(f"{self.parameters.kind.capitalize()}.", pictures)


def _input(item: ResearchItem, files: Files) -> NDArray[Any]:
    return read_array(files.path(item.case.files[INPUT]))


def _reference(item: ResearchItem, files: Files) -> NDArray[Any]:
    return read_array(files.path(item.reference.files[OUTPUT]))


def _submitted(item: ResearchItem, outputs: Outputs) -> NDArray[Any]:
    if OUTPUT not in outputs:
        raise InputError("is missing")
    return read_array(outputs[OUTPUT], EnhancementTruth.of(item).shape)


def read_array(path: Path, shape: tuple[int, int] | None = None) -> NDArray[Any]:
    """Read a `.npy` file of a 2D array of finite real numbers, which must have `shape` if that is given.

    The file may hold anything, so the header is checked before any value is read, and nothing is unpickled.
    """
    try:
        with path.open("rb") as file:
            with NPY_LOCK:
                dtype, stored, fortran = _read_header(file)
            if shape and stored != shape:
                raise InputError(f"has the shape {stored}, where {shape} is expected", file=path)
            if len(stored) != 2 or not 0 < math.prod(stored) <= MAX_PIXELS:
                raise InputError(f"has the shape {stored}, where a 2D image is expected", file=path)
            promised = math.prod(stored) * dtype.itemsize
            content = file.read(promised)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", file=path) from error
    except ValueError as error:
        raise InputError(str(error), file=path) from error
    if len(content) < promised:
        raise InputError(f"is cut short: it has {len(content):,} of {promised:,} bytes of pixels", file=path)
    values = np.frombuffer(content, dtype).reshape(stored, order="F" if fortran else "C")
    if not is_finite(values):
        raise InputError("holds NaN, infinity or values beyond the range of float32", file=path)
    return values


def is_finite(values: NDArray[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        return -_LARGEST_VALUE <= float(values.min()) <= float(values.max()) <= _LARGEST_VALUE


def array_bytes(values: NDArray[Any]) -> bytes:
    """The content of a `.npy` file of float32, or of float64 where the values are that already."""
    wide = values.dtype.kind == "f" and values.itemsize == 8
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(values, dtype=np.float64 if wide else np.float32), allow_pickle=False)
    return buffer.getvalue()


def _read_header(file: BinaryIO) -> tuple[np.dtype[Any], tuple[int, ...], bool]:
    start = file.read(8)
    if start not in (b"\x93NUMPY\x01\x00", b"\x93NUMPY\x02\x00", b"\x93NUMPY\x03\x00"):
        raise ValueError("is not a NumPy .npy file" if start else "is empty")
    length = int.from_bytes(file.read(2 if start[6] == 1 else 4), "little")
    text = file.read(min(length, _LONGEST_HEADER))
    order, shape = _ORDER.search(text), _SHAPE.search(text)
    if len(text) < length or not text.endswith(b"\n") or not order or not shape:
        raise ValueError("has a corrupt header")
    if not (dtype := _DTYPE.search(text)):
        raise ValueError("does not hold one real number of up to 64 bits per pixel")
    return np.dtype(dtype[1].decode()), tuple(map(int, re.findall(rb"\d+", shape[1]))), order[1] == b"True"


def _cubic(a: float, offsets: Floats) -> Floats:
    """Keys's cubic convolution kernel."""
    x = np.abs(offsets)
    return np.where(x < 1, ((a + 2) * x - a - 3) * x**2 + 1, np.where(x < 2, a * (((x - 5) * x + 8) * x - 4), 0))


def _lanczos(lobes: int, offsets: Floats) -> Floats:
    return np.where(np.abs(offsets) < lobes, np.sinc(offsets) * np.sinc(offsets / lobes), 0)


# Pillow's bicubic has a = -0.5, and OpenCV's and PyTorch's -0.75. SciPy and scikit-image use the spline.
_KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "nearest": lambda x: ((x >= -0.5) & (x < 0.5)).astype(np.float64),
    "linear": lambda x: np.maximum(1 - np.abs(x), 0),
    "cubic": partial(_cubic, -0.5),
    "sharp cubic": partial(_cubic, -0.75),
    "lanczos": partial(_lanczos, 3),
    "wide lanczos": partial(_lanczos, 4),
    "spline": lambda x: np.maximum(2 - np.abs(x), 0) ** 3 - 4 * np.maximum(1 - np.abs(x), 0) ** 3,
}


def _resized(image: NDArray[Any], shape: tuple[int, int], kernel: str, *, corners: bool = False) -> Floats:
    """Interpolate `image` so that the outer edges coincide or, with `corners`, the centres of the corner pixels."""
    from scipy.ndimage import spline_filter

    values = np.asarray(image, dtype=np.float64)
    if values.shape == shape:
        return values
    if kernel == "spline":
        values = spline_filter(values, mode="reflect")
    for size in shape:
        values = (_weights(len(values), size, kernel, corners) @ values).T
    return values


def _is_trivial(output: NDArray[Any], image: NDArray[Any], reference: NDArray[Any]) -> bool:
    """Whether `output` is constant, or `image` copied or interpolated."""
    if output.min() == output.max():
        return True
    # Libraries differ in what they assume beyond the border.
    margins = (
        min(_KERNEL_RADIUS * -(-new // old), new // 4) for old, new in zip(image.shape, output.shape, strict=True)
    )
    inner = tuple(slice(margin, -margin or None) for margin in margins)
    ways = [("nearest", False)] if image.shape == output.shape else product(_KERNELS, (False, True))
    for kernel, corners in ways:
        plain = _resized(image, (output.shape[0], output.shape[1]), kernel, corners=corners)[inner]
        # scikit-image clips the overshoot, and so do many pipelines.
        for variant in (plain, plain.clip(float(image.min()), float(image.max()))):
            if (
                np.square(output[inner] - variant).sum()
                <= _TRIVIAL_SHARE**2 * np.square(reference[inner] - variant).sum()
            ):
                return True
    return False


@lru_cache(maxsize=128)
def _weights(old: int, new: int, kernel: str, corners: bool) -> Any:
    from scipy.sparse import csr_array

    centres = np.linspace(0, old - 1, new) if corners else (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(np.intp)[:, None] + np.arange(1 - _KERNEL_RADIUS, _KERNEL_RADIUS + 1)
    weights = _KERNELS[kernel](np.asarray(centres[:, None] - taps, dtype=np.float64))
    weights /= weights.sum(axis=1, keepdims=True)
    rows, used = np.broadcast_to(np.arange(new)[:, None], taps.shape), weights != 0
    return csr_array((weights[used], (rows[used], taps.clip(0, old - 1)[used])), shape=(new, old))


TRACK = EnhancementTrack
