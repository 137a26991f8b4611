"""Three classical readers of the ultrasound phantoms. They see only the brief, and differ in how they treat speckle."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from overread.core.environment import Environment

# Shares of the tissue's brightness.
_LEAST_CONTRAST, _ANECHOIC_BELOW = 0.3, 0.3
_OVAL_FROM = 1.3


def median(environment: Environment) -> None:
    """A median filter, which keeps edges."""
    _read(environment, ndimage.median_filter(_pixels(environment), 7))


def gaussian(environment: Environment) -> None:
    """A Gaussian filter, which blurs them."""
    _read(environment, ndimage.gaussian_filter(_pixels(environment), 4))


def unfiltered(environment: Environment) -> None:
    _read(environment, _pixels(environment))


def _pixels(environment: Environment) -> NDArray[Any]:
    return np.asarray(environment.brief.frames[0].image.convert("L"), dtype=float)


def _read(environment: Environment, pixels: NDArray[Any]) -> None:
    """The lesion is the largest patch that is much brighter or much darker than the tissue."""
    gain = pixels / np.median(pixels)
    patches = [_largest(gain > 1 + _LEAST_CONTRAST), _largest(gain < 1 - _LEAST_CONTRAST)]
    lesion = max(patches, key=np.count_nonzero)
    if not lesion.any():
        environment.submit("I cannot find a lesion.")
        return
    rows, columns = ndimage.find_objects(lesion.astype(int))[0]
    if environment.brief.data["type"] == "box":
        environment.submit(str([columns.start, rows.start, columns.stop, rows.stop]))
        return
    echo, behind = gain[lesion].mean(), gain[min(rows.stop + 4, len(gain) - 1) :, columns].mean()
    findings = {
        "oval" if columns.stop - columns.start >= _OVAL_FROM * (rows.stop - rows.start) else "round",
        "hyperechoic" if echo > 1 else "anechoic" if echo < _ANECHOIC_BELOW else "hypoechoic",
        "enhancement" if behind > 1 else "shadowing",
    }
    options = environment.brief.data["options"]
    environment.submit(next((option for option in options if option.casefold() in findings), "I cannot tell."))


def _largest(found: NDArray[Any]) -> NDArray[Any]:
    patches, count = ndimage.label(found)
    return np.asarray(patches == np.bincount(patches.ravel())[1:].argmax() + 1) if count else found
