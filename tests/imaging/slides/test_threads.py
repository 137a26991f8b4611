from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from overread.imaging.slides import open_slide
from overread.imaging.slides.slide import resized


@pytest.mark.parametrize("method", [Image.Resampling.LANCZOS, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("box", [(3.3, 7.71, 690.2, 555.5), (5, 9, 305, 269), (0, 0.5, 130.1, 600)])
def test_resizing_in_parts_gives_the_pixels_of_resizing_at_once(method, box, monkeypatch):
    monkeypatch.setattr("overread.imaging.slides.slide._THREADS", 3)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (600, 700, 3), dtype=np.uint8))
    assert resized(image, (300, 260), method, box).tobytes() == image.resize((300, 260), method, box).tobytes()


def test_threads_that_share_a_slide_each_see_what_openslide_reads(data):
    path, corners = data / "whole-slide/CMU-1-Small-Region.svs", [(0, 0), (901, 1003), (950, 1100), (1720, 2467)] * 2
    with open_slide(path) as slide, openslide.OpenSlide(path) as peer, ThreadPoolExecutor(4) as pool:
        views = pool.map(lambda corner: slide.render(*corner, 500, 500, (500, 500)), corners)
        for corner, view in zip(corners, views, strict=True):
            assert view.tobytes() == peer.read_region(corner, 0, (500, 500)).convert("RGB").tobytes()


def test_threads_that_share_a_grey_tiff_each_see_its_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (1024, 1024), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "grey.tif", pixels, tile=(16, 16))
    corners = [(x, y) for x in range(0, 1024, 256) for y in range(0, 1024, 256)]
    with open_slide(tmp_path / "grey.tif") as slide, ThreadPoolExecutor(4) as pool:
        views = pool.map(lambda corner: slide.render(*corner, 256, 256, (256, 256)), corners)
        for (x, y), view in zip(corners, views, strict=True):
            assert np.array_equal(np.asarray(view)[..., 0], pixels[y : y + 256, x : x + 256])
