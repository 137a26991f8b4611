import numpy as np
import pytest
from PIL import Image

from overread.api.importers import import_benchmark
from overread.datasets.research.automedbench import add_staged_pairs
from overread.errors import InputError
from overread.tables import open_table
from tests.support.imaging_tracks import AFFINE, from_staged, imported, nifti, npy, put

VOLUME = np.random.default_rng(0).integers(0, 1000, (33, 41, 3)).astype(np.int16)
CLEAN = VOLUME[..., 0]


def arrays(bench, index=0):
    item = bench.items[index]
    names = item.case.files["input.npy"], item.reference.files["enhanced.npy"]
    return [np.load(bench.files.path(name)) for name in names]


def test_noise_repeats_with_the_seed_but_depends_on_the_hidden_pixels(tmp_path):
    def noise(name, volume, seed):
        source = put(tmp_path / name / "scan.nii.gz", nifti(volume))
        return np.subtract(
            *arrays(imported("enhancement", source, tmp_path / name / "b", degrade="noise:20", seed=seed))
        )

    changed = VOLUME.copy()
    changed[0, 0] += 1
    first = noise("a", VOLUME, 1)
    assert first.std() == pytest.approx(20, rel=0.1)
    assert np.array_equal(first, noise("b", VOLUME, 1))
    for other in (noise("c", VOLUME, 2), noise("d", changed, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.15


def test_downsampling_averages_whole_blocks(tmp_path):
    source = put(tmp_path / "scan.nii.gz", nifti(VOLUME))
    bench = imported("enhancement", source, tmp_path / "bench", degrade="downsample:2", data_range=4095)
    low, high = arrays(bench)
    assert np.array_equal(high, CLEAN.T[:40, :32])
    assert (low.shape, low[0, 0]) == ((20, 16), CLEAN[:2, :2].mean())
    assert bench.items[0].reference.truth == {"shape": [40, 32], "data_range": 4095}
    assert "data range 4095" in bench.track.instructions()


def test_a_folder_of_real_scans_is_grouped_by_volume_without_masks_or_copies(data, tmp_path):
    source = data / "soft-tissue-sarcoma-ibsi/STS_002/CT"
    made = import_benchmark("enhancement", source, out=tmp_path / "bench", degrade="noise:1%")
    assert (made.cases, made.groups) == (16, 1)
    assert set(made.left_out) == {"it is a mask, or blank", "it repeats another slice"}


def test_two_folders_pair_by_name_and_keep_deep_values(tmp_path):
    for name in ("a", "unpaired"):
        put(tmp_path / f"pairs/noisy/{name}.npy", npy(CLEAN + 3.5))
    (tmp_path / "pairs/clean").mkdir()
    Image.fromarray(CLEAN.astype(np.uint16)).save(tmp_path / "pairs/clean/a.png")
    bench = imported("enhancement", tmp_path / "pairs", tmp_path / "bench")
    assert bench.ids == ["a"]
    assert np.array_equal(arrays(bench)[1], CLEAN)
    assert bench.items[0].reference.truth["data_range"] == np.ptp(CLEAN)


def test_a_table_pairs_volumes_that_share_their_slices(tmp_path):
    put(tmp_path / "low.nii.gz", nifti(VOLUME + 5))
    put(tmp_path / "full.nii.gz", nifti(VOLUME))
    table = put(tmp_path / "pairs.csv", b"input,reference,patient,data_range,site\nlow.nii.gz,full.nii.gz,p1,2000,x\n")
    references = [item.reference for item in imported("enhancement", table, tmp_path / "bench").items]
    assert [(r.group, r.truth["data_range"], r.subgroups) for r in references] == [("p1", 2000, {"site": "x"})] * 3
    put(tmp_path / "low.nii.gz", nifti(VOLUME + 5, AFFINE @ np.diag([-1, 1, 1, 1])))
    with pytest.raises(InputError, match=r"row 2.*same slices"):
        import_benchmark("enhancement", table, out=tmp_path / "other")


@pytest.mark.parametrize("degrade", ["blur:2", "noise:0", "noise:nan", "downsample:1", "downsample:1.5"])
def test_an_unknown_degradation_is_refused(tmp_path, degrade):
    with pytest.raises(InputError, match="not understood"):
        import_benchmark("enhancement", tmp_path, out=tmp_path / "bench", degrade=degrade)


def test_staged_cases_take_their_data_range_from_the_table(tmp_path):
    [row] = open_table(put(tmp_path / "truth.csv", b"patient_id,data_range\na,4096\n")).rows
    cases = dict.fromkeys("ab", ({"input.npy": npy(CLEAN[::2, ::2])}, {"reference.npy": npy(CLEAN)}))
    config = {"intensity_units": "HU", "intensity_range": [-1024, 3072]}
    bench = from_staged(tmp_path, "enhancement", add_staged_pairs, config, cases, {"a": row})
    assert [item.reference.truth["data_range"] for item in bench.items] == [4096, np.ptp(CLEAN)]
    assert "low-resolution 2D image in HU, from about -1024 to 3072" in bench.track.instructions()


def four_pairs(folder, header):
    for number in range(4):
        put(folder / f"low{number}.npy", npy(CLEAN + number + 9))
        put(folder / f"full{number}.npy", npy(CLEAN + number))
    rows = "".join(f"low{number}.npy,full{number}.npy,P{number // 2}\n" for number in range(4))
    return put(folder / "pairs.csv", f"input,reference,{header}\n{rows}".encode())


@pytest.mark.parametrize("header", ["patient", "group", "MRN", "Participant ID", "subject_id"])
def test_pairs_are_grouped_by_the_patient_under_any_usual_header(tmp_path, caplog, header):
    caplog.set_level("INFO", "overread")
    bench = imported("enhancement", four_pairs(tmp_path, header), tmp_path / "bench")
    assert sorted(item.reference.group for item in bench.items) == ["P0", "P0", "P1", "P1"]
    assert f"patient = {header}" in caplog.text


def test_a_table_without_a_patient_is_warned_of_and_one_can_be_named(tmp_path, caplog):
    table = four_pairs(tmp_path, "who")
    assert import_benchmark("enhancement", table, out=tmp_path / "apart").groups == 4
    assert "no patient column" in caplog.text
    assert import_benchmark("enhancement", table, out=tmp_path / "named", columns={"patient": "who"}).groups == 2


def test_volumes_to_degrade_are_grouped_by_the_patient(tmp_path):
    put(tmp_path / "a.nii.gz", nifti(VOLUME))
    put(tmp_path / "b.nii.gz", nifti(VOLUME + 5))
    table = put(tmp_path / "scans.csv", b"image,MRN\na.nii.gz,17\nb.nii.gz,17\n")
    bench = imported("enhancement", table, tmp_path / "bench", degrade="noise:5")
    assert [item.reference.group for item in bench.items] == ["17"] * 6
