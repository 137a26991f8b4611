import random
import shutil

import pytest

import overread
from overread.errors import InputError
from overread.imaging.masks import read_mask
from overread.imaging.sources import open_source

LABELS = "patient,label\nSTS_001,x\nSTS_002,y\n"


def test_the_limit_counts_rows_and_lists_the_rest(pacs):
    pacs.series("a")
    pacs.series("a2", StudyInstanceUID="1.4")
    pacs.series("b", "B")
    assert len(pacs.draft("patient,label\nA,x\nB,y\n", limit=1)) == pacs.result.cases == 1
    assert pacs.left_out.count("beyond --limit") == 2


def test_nothing_usable_is_an_error_with_the_reasons(pacs):
    pacs.series("us", modality="US")
    with pytest.raises(InputError, match="modality US"):
        pacs.draft()
    assert not pacs.out.exists()


def test_each_real_study_gets_the_contours_of_its_own_series(pacs, data):
    pacs.root = data / "soft-tissue-sarcoma-dicom"
    mr, pet = pacs.draft(LABELS, roi="GTV_Mass")
    assert (mr["mask_series"], pet["mask_series"]) == ("MR_T2", "PET")
    assert "MR_T2/mask" in mr["mask"]
    assert "FDG_PET/mask" in pet["mask"]


def test_real_files_shuffled_into_one_folder_are_sorted_again(pacs, data):
    files = sorted((data / "soft-tissue-sarcoma-ibsi").rglob("*.dcm"))
    random.Random(0).shuffle(files)
    pacs.root.mkdir()
    for number, file in enumerate(files):
        shutil.copyfile(file, pacs.root / f"I{number}")
    rows = pacs.draft(LABELS, roi="GTV_Mass_CT")
    for row, slices, volume_ml in zip(rows, (59, 48), (365, 53), strict=True):
        assert list(row)[6:] == ["CT", "PET", "MR_T1"]
        image = open_source(pacs.out / row[row["mask_series"]]).image
        assert (image.modality, image.grid.shape[2]) == ("CT", slices)
        mask = read_mask(pacs.out / row["mask"], image, roi=row["roi"])
        assert mask.volume_ml == pytest.approx(volume_ml, rel=0.03)


@pytest.mark.parametrize("label", ["-", "+", "++", "-1", "+ve", "+/-"])
def test_signs_read_back_as_they_were_typed(pacs, label):
    pacs.series("ct")
    assert pacs.draft(f"patient,label\nA,{label}\n")[0]["label"] == label


def test_a_formula_stays_guarded_and_is_mentioned(pacs):
    pacs.series("ct")
    assert pacs.draft("patient,label\nA,-SUM(A1)\n")[0]["label"] == "'-SUM(A1)"
    assert "apostrophe" in pacs.review
    bench = pacs.out / "bench"
    overread.import_benchmark("studies", pacs.out / "manifest.csv", out=bench, options=("-SUM(A1)", "other"))
    assert "'-SUM" not in (bench / "private/references.jsonl").read_text()


def test_other_columns_cannot_pass_for_a_role_or_a_series(pacs):
    pacs.series("ct")
    (row,) = pacs.draft("MRN,label,site,Mask,pet 2,outline\nA,x,arm,yes,no,a.nii.gz\n")
    assert list(row)[6:] == ["CT", "site", "table_Mask", "table_pet 2"]
    assert '"outline" of the label table is dropped' in pacs.review


def test_a_draft_can_be_repeated_until_it_is_edited(pacs):
    pacs.series("ct")
    pacs.out = pacs.root / "draft"
    assert pacs.draft() == pacs.draft()
    assert not pacs.left_out
    (pacs.out / "manifest.csv").write_text("edited")
    with pytest.raises(InputError, match="your edits"):
        pacs.draft()
    assert (pacs.out / "manifest.csv").read_text() == "edited"


@pytest.mark.parametrize("name", ["notes.txt", "left-out.csv"])
def test_a_folder_with_the_users_files_is_refused(pacs, name):
    pacs.series("ct")
    pacs.out.mkdir()
    (pacs.out / name).write_text("mine")
    with pytest.raises(InputError, match="exists"):
        pacs.draft()
    assert [file.read_text() for file in pacs.out.iterdir()] == ["mine"]


def test_a_csv_path_is_the_manifest_itself(pacs):
    pacs.series("ct")
    pacs.out = pacs.out.with_name("cases.csv")
    assert pacs.draft()[0]["CT"] == "./export/ct"
    assert pacs.out.with_name("cases-left-out.csv").read_text() == "patient,what,path,reason\n"
