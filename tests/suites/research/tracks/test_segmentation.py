import gzip
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from overread.datasets.research.automedbench import add_staged_segmentations
from tests.support.imaging_tracks import AFFINE, SHAPE, block, from_staged, imported, mean, nifti

ORGAN, LESION, EMPTY = block(2, 10), block(4, 6), block(0, 0)
LABELS = block(2, 6) + block(6, 10, 3)
IMAGE = nifti((ORGAN * 100 + LESION * 80 + np.random.default_rng(0).normal(0, 2, SHAPE)).astype(np.float32))


def both(organ, lesion):
    return {"organ.nii.gz": nifti(organ), "lesion.nii.gz": nifti(lesion)}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    """The first case has no lesion."""
    cases = {
        name: ({"ct.nii.gz": IMAGE}, both(ORGAN, mask))
        for name, mask in zip("abc", (EMPTY, LESION, LESION), strict=True)
    }
    return from_staged(
        tmp_path_factory.mktemp("binary"), "segmentation", add_staged_segmentations, {"organ": "kidney"}, cases
    )


@pytest.fixture(scope="module")
def multiclass(tmp_path_factory):
    cases = dict.fromkeys("ab", ({"t2w.nii.gz": IMAGE}, {"dseg.nii.gz": nifti(LABELS)}))
    config = {"tissue_labels": {1: "grey matter", 3: "CSF"}}
    return from_staged(tmp_path_factory.mktemp("multiclass"), "segmentation", add_staged_segmentations, config, cases)


def with_header(**fields):
    content = gzip.decompress(nifti(EMPTY))
    header = nibabel.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    return gzip.compress(header.binaryblock + content[348:])


def test_dice_is_the_mean_over_labels(multiclass):
    [case] = multiclass.mark({"dseg.nii.gz": nifti(block(2, 4) + block(6, 10, 3))})
    assert (case.values["dice_grey_matter"], case.values["dice_csf"]) == pytest.approx((2 / 3, 1))
    assert (case.values["task"], case.values["hd95"]) == pytest.approx((5 / 6, 0.8))


def test_every_storage_order_scores_the_same(multiclass):
    image = nibabel.Nifti1Image(np.roll(LABELS, (1, 2, 1), (0, 1, 2)), AFFINE)
    [expected] = multiclass.mark({"dseg.nii.gz": image.to_bytes()})
    assert 0 < expected.values["task"] < 1
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turned = image.as_reoriented(np.array([axes, signs]).T)
        assert multiclass.mark({"dseg.nii.gz": turned.to_bytes()})[0].values == expected.values


@pytest.mark.parametrize(
    "affine",
    [np.eye(4), AFFINE + np.eye(4, k=3) * 5, AFFINE @ np.diag([-1, 1, 1, 1]), AFFINE @ np.diag([2, 2, 2, 1]), None],
)
def test_a_mask_placed_elsewhere_earns_only_the_published_score(multiclass, affine):
    marked = multiclass.mark({"dseg.nii.gz": nifti(LABELS, affine)})
    assert (mean(marked), multiclass.track.published(marked)) == (0, 1)
    assert marked[0].problem


BAD = {
    "is empty": b"",
    "not a NIfTI": b"<html>" * 100,
    "cut short": nifti(EMPTY)[:-6],
    "corrupt compressed": nifti(EMPTY)[:-8] + b"\1" * 8,
    "far more data": nifti(EMPTY) + gzip.compress(bytes(2**23)) * 500,
    "32767 x 32767 x 32767": with_header(dim=[3, 32767, 32767, 32767, 1, 1, 1, 1]),
    "start at byte": with_header(vox_offset=1e30),
    "unknown datatype": with_header(datatype=999),
    "not finite": with_header(srow_x=np.nan),
    "do not run along": with_header(srow_x=0, srow_y=0, srow_z=0),
    "one real number": nifti(EMPTY.astype(np.complex64)),
    "NaN": nifti(np.full(SHAPE, np.nan, np.float32)),
    "value 255": nifti(LESION * 255),
    "value -1": nifti(-LESION.astype(np.int16)),
    "fractions": nifti(LESION * 0.3),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_file_earns_nothing_even_where_the_reference_is_empty(binary, reason):
    contents = {"organ.nii.gz": nifti(ORGAN), "lesion.nii.gz": BAD[reason]}
    [case] = binary.mark(contents)
    assert reason in case.problem
    assert case.values == binary.track.score(binary.items[:1], [{}], None, 0)[0].values
    assert (case.values["task"], case.values["hd95"]) == (0, pytest.approx(np.linalg.norm([9.6, 15.4, 25])))
    panel = binary.track.panel(binary.items[0], binary.outputs(contents), binary.files)
    assert all(picture.load().size for picture in panel.pictures)


def test_fractions_round_to_labels_but_not_into_a_gap(multiclass):
    rounded, gap = multiclass.mark({"dseg.nii.gz": nifti(LABELS + 0.2)}, {"dseg.nii.gz": nifti(block(2, 6, 2))})
    assert rounded.values["task"] == 1
    assert "value 2" in gap.problem


def test_the_published_score_keeps_its_averaging_and_gate(binary):
    invented, half, right = both(ORGAN, LESION), both(ORGAN, block(5, 7)), both(ORGAN, LESION)
    marked = binary.mark(invented, half, right)
    assert (mean(marked), binary.track.published(marked)) == pytest.approx((4.5 / 6, (1 + 0.75) / 2))
    for dropped in ({"lesion.nii.gz": nifti(LESION)}, both(ORGAN, LESION[1:])):
        marked = binary.mark(invented, dropped, right)
        assert (mean(marked), binary.track.published(marked)) == pytest.approx((0.5, 1))
    assert binary.track.published(binary.mark(invented, {"organ.nii.gz": nifti(ORGAN)}, right)) == 0


def test_a_method_that_never_draws_a_lesion_does_not_suit(binary):
    suits, fact = binary.track.method_fits(binary.play(lambda item: both(ORGAN, EMPTY)))
    assert not suits
    assert "lesion" in fact
    assert binary.track.method_fits(binary.play(lambda item: both(ORGAN, block(0, 1))))[0]


@given(st.data())
def test_deleting_or_corrupting_never_helps(binary, data):
    spans = st.tuples(st.integers(0, 12), st.integers(0, 12))
    contents = [both(block(*data.draw(spans)), block(*data.draw(spans))) for _ in binary.items]
    before = binary.mark(*contents)
    case, name = data.draw(st.sampled_from(contents)), data.draw(st.sampled_from(binary.track.outputs))
    content = case.pop(name)
    at = data.draw(st.integers(0, len(content) - 1))
    flipped = content[:at] + bytes([content[at] ^ data.draw(st.integers(1, 255))]) + content[at + 1 :]
    case |= data.draw(st.sampled_from([{}, {name: content[:at]}, {name: flipped}, {name: data.draw(st.binary())}]))
    after = binary.mark(*contents)
    assert mean(after) <= mean(before)
    assert mean(after, "surface_dice") <= mean(before, "surface_dice")
    assert mean(after, "hd95") >= mean(before, "hd95")


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_no_header_makes_marking_raise(multiclass, kind):
    random, image = np.random.default_rng(0), kind(LABELS.astype(np.float32), AFFINE)
    for attempt in range(300):
        image.header["sform_code"], image.header["qform_code"] = attempt % 2, 1
        content = np.frombuffer(image.to_bytes(), np.uint8).copy()
        content[random.integers(0, image.header.sizeof_hdr, 8)] = random.choice([0, 1, 127, 128, 255], 8)
        assert 0 <= mean(multiclass.mark({"dseg.nii.gz": content.tobytes()})) <= 1


def test_the_baseline_finds_a_bright_organ(binary):
    assert mean(binary.play(binary.baseline), "dice_organ") > 0.4
    assert "kidney" in binary.track.instructions()


def test_controls_on_real_hippocampi(data, tmp_path):
    bench = imported("msd", data / "msd-hippocampus", tmp_path / "bench", limit=8)
    perfect = bench.play(bench.track.oracle(bench.files))
    assert all(mean(perfect, metric.key) == metric.best for metric in bench.track.metrics)
    atlas, empty = (mean(bench.play(policy)) for policy in bench.track.blind(bench.items, bench.files)[0])
    assert empty == 0 < 0.6 < atlas < 0.9
    assert bench.track.method_fits(bench.play(bench.baseline))[0]
    item = bench.items[0]
    picture = bench.track.panel(item, bench.outputs(bench.baseline(item)), bench.files).pictures[0]
    assert {mark.whose for mark in picture.marks} == {"reference", "answer"}
