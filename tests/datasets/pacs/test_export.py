import pytest
from pydicom import uid

FIXED = {"id", "patient", "label", "mask", "roi", "mask_series"}


@pytest.mark.parametrize(
    ("description", "column"),
    [
        ("t1_mprage_sag", "MR_T1"),
        ("Ax T1 FS +C", "MR_T1C"),
        ("T1 post gad", "MR_T1C"),
        ("T1 pre contrast", "MR_T1"),
        ("Sag T1 FLAIR", "MR_T1"),
        ("t2_tirm_tra_dark-fluid", "MR_FLAIR"),
        ("T2W_TSE glioblastoma", "MR_T2"),
        ("ep2d_diff_TRACEW", "MR_DWI"),
        ("ep2d_diff_ADC", "MR_ADC"),
        ("T12 metastasis", "MR"),
    ],
)
def test_an_mr_series_is_named_from_the_vocabulary(pacs, description, column):
    pacs.series("mr", modality="MR", SeriesDescription=description)
    assert pacs.draft()[0].keys() - FIXED == {column}


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"SeriesDescription": "Dose Report"}, "dose report"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "secondary capture"),
        ({"modality": "PT", "SeriesDescription": "WB MIP", "CorrectedImage": ["ATTN"]}, "MIP"),
        ({"modality": "PT", "CorrectedImage": ["DECY"]}, "without attenuation correction"),
        ({"modality": "PT"}, "does not state attenuation correction"),
        ({"modality": "US"}, "modality US"),
    ],
)
def test_what_is_no_wanted_volume_is_left_out_with_its_reason(pacs, attributes, reason):
    pacs.series("ct", SeriesDescription="Low dose CT")
    pacs.series("other", **attributes)
    assert pacs.draft()[0].keys() - FIXED == {"CT"}
    assert reason in pacs.left_out
    assert not pacs.review


def test_series_of_one_kind_are_numbered_in_order_of_acquisition(pacs):
    pacs.series("a", SeriesNumber=10)
    pacs.series("b", SeriesNumber=9)
    (row,) = pacs.draft()
    assert (row["CT"], row["CT_2"]) == ("../export/b", "../export/a")


@pytest.mark.parametrize("kept_bytes", [0, 200, -10])
def test_a_series_that_lost_a_middle_slice_is_left_out(pacs, kept_bytes):
    pacs.series("mr", modality="MR")
    victim = pacs.series("ct")[2]
    victim.write_bytes(victim.read_bytes()[:kept_bytes])
    assert "CT" not in pacs.draft()[0]
    assert victim.name in pacs.review


def test_a_damaged_file_that_may_be_an_end_slice_is_put_to_the_user(pacs):
    pacs.series("ct")[-1].write_bytes(b"")
    assert "#" in pacs.draft()[0]["CT"]
    assert "first or last slices" in pacs.review


def test_a_gap_is_put_to_the_user(pacs):
    pacs.series("ct")[2].unlink()
    pacs.draft()
    assert "unevenly spaced" in pacs.review


def test_pet_that_cannot_become_suv_is_kept_and_flagged(pacs):
    pacs.series("pet", modality="PT", CorrectedImage=["ATTN"], Units="BQML")
    assert pacs.draft()[0]["PET"]
    assert "cannot be imported as it is" in pacs.review


def test_a_series_uid_that_patients_share_never_mixes_their_slices(pacs):
    for folder, patient in [("a", "A"), ("b", "B"), ("cd", "C"), ("cd", "D")]:
        pacs.series(folder, patient, uid_="1.9")
    rows = pacs.draft("patient,label\nA,w\nB,x\nC,y\nD,z\n")
    assert {row["id"]: row["CT"] for row in rows} == {"A": "../export/a", "B": "../export/b"}
    assert "shares its folder and its SeriesInstanceUID" in pacs.review
