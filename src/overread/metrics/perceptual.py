"""LPIPS, the learned perceptual distance of Zhang et al., through their `lpips` package."""

import sys
import warnings
from contextlib import redirect_stdout
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.errors import Unavailable, missing_extra


class LPIPS:
    """The distance between two grey images, each stretched to its own range. Equal images have 0.

    It runs AlexNet on the CPU. Torchvision downloads those weights on first use, unless they are under `TORCH_HOME`.
    """

    def __init__(self) -> None:
        if not find_spec("lpips"):
            raise missing_extra("LPIPS scores", "lpips")

    def __call__(self, prediction: NDArray[Any], reference: NDArray[Any]) -> float:
        try:
            import torch

            pair = (torch.from_numpy(_stretched(image)).repeat(1, 3, 1, 1) for image in (prediction, reference))
            with torch.no_grad():
                return float(self._model(*pair))
        # A failed download, a damaged checkpoint and an image too small for AlexNet share no narrower type.
        except Exception as error:
            needs = "It needs images of 31 pixels a side, and torchvision's AlexNet in $TORCH_HOME/hub/checkpoints."
            raise Unavailable("scorer_failed", f"LPIPS failed: {error}. {needs}") from error

    @cached_property
    def _model(self) -> Any:
        # The package uses a deprecated argument of torchvision, whose download reports on standard output.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            return import_module("lpips").LPIPS(net="alex", verbose=False).eval()


def _stretched(image: NDArray[Any]) -> NDArray[np.float32]:
    """The image from -1 to 1. A constant one becomes 0."""
    values = np.asarray(image, dtype=np.float64)
    span = float(np.ptp(values))
    return (2 * (values - values.min()) / span - 1 if span >= 1e-9 else np.zeros_like(values)).astype(np.float32)
