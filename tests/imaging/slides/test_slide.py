import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from overread.imaging.slides import open_slide
from overread.imaging.slides.slide import best_level, levels_of, resized
from tests.support.slides import write_huge_slide, write_slide

MARKER = (1130.3, 870.8)


def write_ome(path, pixels):
    image = Image.fromarray(pixels)
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, tile=(64, 64), subifds=2)
        for factor in (2, 8):
            tiff.write(np.asarray(image.reduce(factor)), tile=(64, 64), subfiletype=1)


WRITERS = {
    "whole.tif": write_slide,
    "fractional.tif": lambda path, pixels: write_slide(path, pixels, downsamples=(1.7, 2.9, 6.3)),
    "flat.tif": lambda path, pixels: write_slide(path, pixels, downsamples=()),
    "sub.ome.tif": write_ome,
    "picture.png": lambda path, pixels: Image.fromarray(pixels).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_marker_appears_where_arithmetic_puts_it_in_any_rectangle(tmp_path, name):
    y, x = np.ogrid[:1203, :1501]
    spot = 250 * np.exp(-((x + 0.5 - MARKER[0]) ** 2 + (y + 0.5 - MARKER[1]) ** 2) / (2 * 12**2))
    WRITERS[name](tmp_path / name, np.rint(spot).astype(np.uint8))
    rng = np.random.default_rng(7)
    with open_slide(tmp_path / name) as slide:
        for _ in range(40):
            extent = np.exp(rng.uniform(np.log(220), np.log(2400))) * rng.uniform(0.9, 1.1, 2)
            size = rng.integers(150, 400, 2)
            corner = MARKER - rng.uniform(90, extent - 90)
            shown = np.asarray(slide.render(*corner, *extent, tuple(size.tolist())))[..., 0].astype(float)
            expected = (MARKER - corner) * size / extent
            v, u = np.indices(shown.shape) + 0.5
            reach = 80 * size / extent
            shown *= (abs(u - expected[0]) < reach[0]) & (abs(v - expected[1]) < reach[1])
            found = np.average(u, weights=shown), np.average(v, weights=shown)
            assert found == pytest.approx(expected, abs=0.06)


def test_full_resolution_gives_the_stored_pixels_across_blocks(data):
    path = data / "whole-slide" / "CMU-1-Small-Region.svs"
    with open_slide(path) as slide, openslide.OpenSlide(path) as peer:
        expected = peer.read_region((700, 900), 0, (1300, 1100)).convert("RGB")
        assert slide.render(700, 900, 1300, 1100, (1300, 1100)).tobytes() == expected.tobytes()


def test_an_overview_agrees_with_shrinking_the_whole_slide_and_repeats_exactly(data):
    path = data / "whole-slide" / "CMU-1-Small-Region.svs"
    expected = np.asarray(Image.fromarray(tifffile.imread(path)).resize((222, 297), Image.Resampling.LANCZOS))
    with open_slide(path) as slide:
        first, second = (slide.render(0, 0, 2220, 2967, (222, 297)) for _ in range(2))
    assert first.tobytes() == second.tobytes()
    assert np.abs(np.asarray(first).astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize(("name", "background"), [("whole.tif", 255), ("picture.png", 0)])
def test_beyond_the_slide_is_background_and_the_edge_is_sharp(tmp_path, name, background):
    WRITERS[name](tmp_path / name, np.full((100, 200), 90, np.uint8))
    expected = np.full((50, 75, 3), background)
    expected[5:30, 10:60] = 90
    with open_slide(tmp_path / name) as slide:
        assert (np.asarray(slide.render(-40.7, -20.7, 300, 200, (75, 50))) == expected).all()
        assert (np.asarray(slide.render(1e7, -1e7, 50, 50, (8, 8))) == background).all()
        assert slide.render(-1e12, -1e12, 2e12, 2e12, (3, 3)).getpixel((0, 0)) == (background,) * 3
        assert slide.render(199.999, 99.999, 1e-4, 1e-4, (3, 3)).getpixel((1, 1)) == (90, 90, 90)


@pytest.mark.parametrize("rectangle", [(0, 0, 0, 5), (0, 0, 5, -1), (float("nan"), 0, 5, 5)])
def test_a_rectangle_without_area_is_a_callers_error(tmp_path, rectangle):
    with open_slide(write_slide(tmp_path / "s.tif", np.zeros((64, 64)))) as slide, pytest.raises(ValueError):
        slide.render(*rectangle, (8, 8))


@pytest.mark.parametrize(("step", "level"), [(0.3, 0), (3.9, 0), (3.99, 1), (15, 1), (16, 2), (900, 2)])
def test_the_coarsest_level_with_enough_detail_is_read(step, level):
    assert best_level(levels_of([(1600, 1600), (400, 400), (100, 100)]), step, step) == level


def test_rounded_level_sizes_keep_their_whole_factor():
    levels = levels_of([(46_003, 32_914), (11_500, 8_228), (2_875, 2_057), (1_000, 715)])
    assert [level.scale_x for level in levels] == [1, 4, 16, 46.003]


def test_a_slide_without_a_pyramid_is_never_held_whole(tmp_path):
    path, tiles = tmp_path / "flat.tif", iter([zlib.compress(bytes([77]) * 512**2)] * 24**2)
    tifffile.imwrite(path, tiles, shape=(12_000, 12_000), dtype="uint8", tile=(512, 512), compression="zlib")
    with open_slide(path) as slide:
        tracemalloc.start()
        overview = slide.render(0, 0, 12_000, 12_000, (100, 100))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert overview.getextrema() == ((77, 77),) * 3
    assert peak < 12_000**2 / 3


def test_the_far_corner_of_a_huge_slide_has_texture(tmp_path):
    with open_slide(write_huge_slide(tmp_path / "huge.tif")) as slide:
        assert (slide.size, slide.magnification) == ((100_000, 100_000), 40)
        assert np.asarray(slide.render(99_500, 99_500, 500, 500, (250, 250)))[..., 1].std() > 10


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
