import io

import numpy as np
import pytest
from PIL import Image

from overread.core.frame import Frame


@pytest.mark.parametrize("shape", [(1, 1), (37, 53), (1, 9, 3), (53, 37, 3), (5, 6, 4)])
def test_a_frames_png_decodes_to_its_pixels(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    png = Frame(Image.fromarray(pixels)).png
    Image.open(io.BytesIO(png)).verify()
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(png))), pixels)
