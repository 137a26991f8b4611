"""Where a slice cuts a mask."""

import numpy as np
from numpy.typing import NDArray

from overread.imaging.slices import SliceView
from overread.imaging.volume import Mask


def section(mask: Mask, view: SliceView) -> NDArray[np.bool_]:
    """Which of a view's pixels [y, x] lie in the mask."""
    inside = np.zeros((view.size, view.size), dtype=bool)
    low, high = bounds = mask.grid.bounds_ras
    if low[view.normal] <= view.position_mm <= high[view.normal]:
        (right, bottom), (left, top) = np.clip(view.screen_of(bounds) + np.array([[1], [-1]]), 0, view.size).astype(int)
        centres = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1) + 0.5
        inside[top:bottom, left:right] = mask.contains(view.ras_of(centres))
    return inside
