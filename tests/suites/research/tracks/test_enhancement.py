import io
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.transform import resize

from overread.datasets.research.automedbench import add_staged_pairs
from tests.support.imaging_tracks import from_staged, imported, mean, npy

CLEAN = ndimage.gaussian_filter(np.random.default_rng(0).random((24, 20)), 1).astype(np.float32)
NOISY = CLEAN + np.random.default_rng(1).normal(0, 0.05, CLEAN.shape).astype(np.float32)
SARCOMA = "soft-tissue-sarcoma-ibsi/STS_001"


def output(values):
    return {"enhanced.npy": npy(values)}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    cases = dict.fromkeys("ab", ({"input.npy": npy(NOISY)}, {"reference.npy": npy(CLEAN)}))
    return from_staged(tmp_path_factory.mktemp("small"), "enhancement", add_staged_pairs, {}, cases)


@pytest.fixture(scope="module", params=[("CT", "noise:25"), ("MR_T1", "downsample:2")])
def real(request, data, tmp_path_factory):
    series, degrade = request.param
    source = data / SARCOMA / series / "dicom/image"
    return imported("enhancement", source, tmp_path_factory.mktemp("real") / "bench", degrade=degrade, limit=4)


def header_of(shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return buffer.getvalue()


BAD = {
    "is empty": b"",
    "not a NumPy": b"PK\3\4" + bytes(200),
    "cut short": npy(CLEAN)[:-1],
    "corrupt header": b"\x93NUMPY\2\0\xff\xff\xff\xff" + bytes(9000),
    "(1000000, 1000000)": header_of((10**6, 10**6)),
    "(20, 24)": npy(CLEAN.T),
    "one real number": npy(CLEAN.astype(object)),
    "NaN": npy(CLEAN * np.nan),
    "beyond the range": npy(np.full(CLEAN.shape, 1e300)),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_file_earns_nothing(small, reason):
    contents = {"enhanced.npy": BAD[reason]}
    [case] = small.mark(contents)
    assert reason in case.problem
    assert (
        case.values == small.track.score(small.items[:1], [{}], None, 0)[0].values == {"task": 0, "ssim": 0, "psnr": 0}
    )
    panel = small.track.panel(small.items[0], small.outputs(contents), small.files)
    assert [picture.load().size for picture in panel.pictures] == [(20, 24)] * 2


@pytest.mark.parametrize("change", [np.asfortranarray, np.float64, lambda values: values.astype(">f4")])
def test_storage_does_not_matter(small, change):
    assert small.mark(output(change(NOISY)))[0].values == pytest.approx(small.mark(output(NOISY))[0].values)


def test_only_the_published_score_skips_missing_cases(small):
    marked = small.mark(output(CLEAN), {})
    assert (mean(marked), small.track.published(marked)) == pytest.approx((0.5, 1))


def test_a_negative_similarity_is_clipped(small):
    [case] = small.mark(output(1 - CLEAN))
    assert case.notes["ssim"] < 0 == case.values["task"]


@given(st.data())
def test_deleting_or_corrupting_never_helps(small, data):
    contents = [output(NOISY * data.draw(st.floats(-3, 3)) + data.draw(st.floats(-2, 2))) for _ in small.items]
    before = small.mark(*contents)
    case = data.draw(st.sampled_from(contents))
    content, at = case.pop("enhanced.npy"), data.draw(st.integers(0, 127))
    spoiled = [content[:at], content[: -at - 1], data.draw(st.binary()), content[:-4] + b"\xff" * 4]
    spoiled.append(content[:at] + bytes([content[at] ^ data.draw(st.integers(128, 255))]) + content[at + 1 :])
    case |= data.draw(st.sampled_from([{}, *({"enhanced.npy": bad} for bad in spoiled)]))
    after = small.mark(*contents)
    assert all(mean(after, metric.key) <= mean(before, metric.key) for metric in small.track.metrics)


def test_the_baseline_lies_between_the_floor_and_the_oracle(real):
    perfect, baseline = real.play(real.track.oracle(real.files)), real.play(real.baseline)
    assert all(mean(perfect, metric.key) == metric.best for metric in real.track.metrics)
    assert real.track.method_fits(perfect)[0]
    assert real.track.method_fits(baseline)[0]
    for policy in real.track.blind(real.items, real.files)[0]:
        blind = real.play(policy)
        assert mean(blind) < mean(baseline) < 1
        assert not real.track.method_fits(blind)[0]


def zoomed(image, shape, **options):
    return ndimage.zoom(image, np.divide(shape, image.shape), **options)


def by_pillow(image, shape, method):
    return np.asarray(Image.fromarray(image).resize(shape[::-1], method))


@pytest.mark.parametrize(
    "interpolate",
    [
        *(partial(zoomed, order=order) for order in (0, 1, 3)),
        *(partial(resize, order=order) for order in (0, 1, 3)),
        *(partial(by_pillow, method=method) for method in (Image.BILINEAR, Image.BICUBIC, Image.LANCZOS)),
    ],
)
def test_a_librarys_interpolation_is_no_method(real, interpolate):
    def predict(item):
        image = np.load(real.files.path(item.case.files["input.npy"]))
        return output(interpolate(image, tuple(item.case.documents["target.json"]["shape"])))

    assert real.track.method_fits(real.play(predict)) == (
        False,
        "4 of 4 valid outputs are constant, or the input copied or interpolated",
    )
