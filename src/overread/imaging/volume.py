"""A three-dimensional image with its geometry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from overread.imaging.geometry import Floats, Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Real-world values, indexed [i, j, k] on `grid`: HU for CT, body-weight SUV for PET.

    `modality` is DICOM's code ("CT", "PT", "MR"). It and `units` are None where the file does not say.
    `inverted` (MONOCHROME1) means that low values are shown bright; the values themselves are never inverted.
    """

    values: NDArray[Any]
    grid: Grid
    modality: str | None = None
    units: str | None = None
    frame_of_reference: str | None = None
    inverted: bool = False
    warnings: tuple[str, ...] = ()

    def sample(self, points_ras: ArrayLike, *, linear: bool = True) -> NDArray[np.float32]:
        """The values at RAS positions [..., 3], interpolated or of the nearest voxel. NaN outside the volume."""
        voxels, inside = self.grid.nearest_voxels(points_ras)
        sampled = np.full(inside.shape, np.nan, dtype=np.float32)
        if linear:
            sampled[inside] = self.interpolated(self.grid.index_of(points_ras)[inside])
        else:
            sampled[inside] = self.values[tuple(voxels[inside].T)]
        return sampled

    def interpolated(self, indices: Floats) -> NDArray[np.float32]:
        """The values at fractional indices [n, 3]. Beyond the outermost voxels' centres, their values carry on."""
        from scipy.ndimage import map_coordinates

        return np.asarray(map_coordinates(self.values, indices.T, output=np.float32, order=1, mode="nearest"))
