import numpy as np
import pytest
from pytest import approx

from overread.imaging.masks import read_mask, region_statistics
from overread.imaging.suv import suv_factors
from overread.imaging.volumes import read_volume
from tests.imaging.suv.support import UNDECAYED, assert_refused, factor, item, minutes, pet, warnings_of, with_private


def enhanced(unit="Bq/ml", slopes=((2, 2), (3, 3)), intercept=0, **changes):
    """`slopes` are each frame's rescale slope and real-world slope."""
    frames = [
        item(
            PixelValueTransformationSequence=[item(RescaleSlope=rescale, RescaleIntercept=0, RescaleType="US")],
            RealWorldValueMappingSequence=[
                item(
                    RealWorldValueSlope=float(real),
                    RealWorldValueIntercept=float(intercept),
                    MeasurementUnitsCodeSequence=[item(CodeValue=unit)],
                )
            ],
            FrameContentSequence=[item(FrameReferenceDateTime=f"2024031011{n}500")],
        )
        for n, (rescale, real) in enumerate(slopes)
    ]
    classic = dict.fromkeys(["Units", "DecayCorrection", "CorrectedImage", "AcquisitionTime"])
    own = {"AttenuationCorrected": "YES", "DecayCorrected": "YES", "DecayCorrectionDateTime": "20240310103000"}
    groups = {"NumberOfFrames": len(frames), "PerFrameFunctionalGroupsSequence": frames}
    return pet(**classic | own | groups | {"RadionuclideTotalDose": 350} | changes)


def test_enhanced_pet_is_corrected_to_its_stated_moment():
    assert minutes(enhanced()) == approx([30, 30])
    assert not warnings_of(enhanced())


def test_uncorrected_enhanced_frames_have_their_own_moments():
    assert minutes(enhanced(DecayCorrected="NO")) == approx([65, 75])


@pytest.mark.parametrize("unit", ["g/ml{SUVbw}", "{SUVbw}g/ml"])
def test_a_real_world_mapping_replaces_the_rescale(unit):
    assert list(suv_factors([enhanced(unit, [(2, 1), (1, 3)])]).factors) == [0.5, 3]


@pytest.mark.parametrize(
    ("naming", "changes"),
    [
        ("COUNTS", {"unit": "{counts}"}),
        ("RealWorldValueIntercept", {"intercept": 5}),
        ("DecayCorrectionDateTime", {"DecayCorrectionDateTime": None}),
        ("AttenuationCorrected", {"AttenuationCorrected": "NO"}),
        ("2 items for 3 frames", {"NumberOfFrames": 3}),
    ],
)
def test_unusable_enhanced_pet_is_refused_by_name(naming, changes):
    assert_refused(naming, enhanced(**changes))


def test_legacy_converted_pet_is_read_from_its_unassigned_attributes():
    shared = [item(UnassignedSharedConvertedAttributesSequence=[pet()])]
    converted = item(NumberOfFrames=3, SharedFunctionalGroupsSequence=shared)
    assert list(suv_factors([converted]).factors) == approx([2 * UNDECAYED] * 3)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [("Units", "GML"), ("PatientWeight", 80), ("DecayCorrection", "ADMIN"), ("RadiopharmaceuticalStartTime", "0930")],
)
def test_slices_that_disagree_are_refused(keyword, value):
    assert_refused(f"differ in {keyword}", pet(), pet(**{keyword: value}))


@pytest.mark.parametrize("name", ["DRO_0_0", "DRO_3_1"])
@pytest.mark.parametrize("mask", ["RS", "mask"])
def test_the_reference_objects_read_their_published_values(data, name, mask):
    folder = data / "suv-reference-objects" / "DRO" / name
    image = read_volume(folder / "PT")
    region = region_statistics(read_mask(folder / mask, image), image)
    assert (region.min, region.median, region.max) == approx((0.2, 1, 4), abs=5e-4)


def test_a_real_scan_agrees_with_the_suv_that_ibsi_published(data):
    ours = read_volume(data / "soft-tissue-sarcoma-dicom/STS_001/FDG_PET/image")
    theirs = read_volume(data / "soft-tissue-sarcoma-ibsi/STS_001/PET/nifti/image/image.nii.gz")
    uptake = theirs.values > 1
    ratios = ours.sample(theirs.grid.ras_of(np.argwhere(uptake)), linear=False) / theirs.values[uptake]
    assert np.abs(ratios - 1).max() < 1e-3


PHILIPS = (0x7053, "Philips PET Private Group")


def test_activity_is_divided_by_the_dose_left_per_gram():
    assert factor(pet()) == pytest.approx(70_000 / 175e6)
    assert not warnings_of(pet())


@pytest.mark.parametrize("suv_type", [None, "", "BW"])
def test_body_weight_suv_needs_nothing_else(suv_type):
    bare = pet(Units="GML", SUVType=suv_type, PatientWeight=None, RadiopharmaceuticalInformationSequence=None)
    assert factor(bare) == 1


# For 70 kg and 175 cm, (weight / height)² is 0.16 and the body-mass index 22.857.
@pytest.mark.parametrize(
    ("suv_type", "sex", "mass_kg"),
    [
        ("LBM", "M", 57.8),
        ("LBM", "F", 51.22),
        ("LBMJAMES128", "M", 56.52),
        ("LBMJAMES128", "F", 51.22),
        ("LBMJANMA", "M", 55.857),
        ("LBMJANMA", "F", 45.197),
        ("IBW", "M", 72.38),
        ("IBW", "F", 66.43),
        ("IBW", "O", 69.405),
    ],
)
def test_other_masses_are_exchanged_for_body_weight(suv_type, sex, mass_kg):
    assert factor(pet(Units="GML", SUVType=suv_type, PatientSex=sex)) == pytest.approx(70 / mass_kg, rel=1e-4)


@pytest.mark.parametrize("height", [1.75, 175])
def test_surface_area_is_exchanged_for_body_weight(height):
    assert factor(pet(Units="CM2ML", PatientSize=height)) == pytest.approx(70_000 / 18_481, rel=1e-4)


@pytest.mark.parametrize(("vr", "value"), [("DS", "0.0005"), ("UN", b"0.0005")])
def test_philips_suv_factor_gives_suv(vr, value):
    assert factor(with_private(pet(Units="CNTS"), *PHILIPS, 0x00, vr, value)) == 0.0005


def test_philips_activity_factor_is_used_when_the_suv_factor_is_zero():
    counts = with_private(with_private(pet(Units="CNTS"), *PHILIPS, 0x00, "DS", "0"), *PHILIPS, 0x09, "DS", "3")
    assert factor(counts) == pytest.approx(3 * 2 * UNDECAYED)


def test_a_private_block_is_found_by_its_creator():
    counts = with_private(pet(Units="CNTS"), 0x7053, "Someone else", 0x00, "DS", "9")
    assert_refused("CNTS", counts)
    assert factor(with_private(counts, *PHILIPS, 0x00, "DS", "0.25")) == 0.25


def test_a_private_block_counts_when_its_creator_was_stripped():
    counts = pet(Units="CNTS")
    counts.add_new(0x70531000, "UN", b"0.25")
    assert factor(counts) == 0.25


@pytest.mark.parametrize(("units", "bq_per_ml"), [("CPS", 10), ("CNTS", 10 / 200)])
def test_calibrated_counts_are_decays_in_a_voxel(units, bq_per_ml):
    voxel = {"PixelSpacing": [5, 5], "SliceThickness": 4, "ActualFrameDuration": 200_000}
    calibrated = {"Units": units, "CorrectedImage": ["ATTN", "DECY", "DCAL"], **voxel}
    assert factor(pet(**calibrated)) == pytest.approx(bq_per_ml * 2 * UNDECAYED)
    assert "DCAL" in warnings_of(pet(**calibrated))
    assert_refused("DCAL", pet(Units=units, **voxel))
    assert_refused("7053,1000", pet(Manufacturer="Philips Medical Systems", **calibrated))
    assert_refused("DoseCalibrationFactor", pet(DoseCalibrationFactor=3e7, **calibrated))


@pytest.mark.parametrize(
    "units",
    "NONE CM2 PCNT MGMINML UMOLMINML MLMING MLG 1CM UMOLML PROPCNTS PROPCPS MLMINML MLML STDDEV KBQML".split(),  # noqa: SIM905
)
def test_other_units_are_refused_by_name(units):
    assert_refused(f"Units is .?{units}", pet(Units=units))


@pytest.mark.parametrize(
    ("naming", "changes"),
    [
        ("Units is missing", {"Units": None}),
        ("attenuation", {"CorrectedImage": ["DECY"]}),
        ("SUVType", {"Units": "GML", "SUVType": "BSA"}),
        ("SUVType", {"Units": "CM2ML", "SUVType": "BW"}),
        ("SUVType", {"Units": "GML", "SUVType": "OTHER"}),
        ("PatientSex", {"Units": "GML", "SUVType": "LBM", "PatientSex": None}),
        ("PatientSize", {"Units": "GML", "SUVType": "LBM", "PatientSize": None}),
        ("PatientSize", {"Units": "CM2ML", "PatientSize": 69}),
    ],
)
def test_what_cannot_be_converted_names_its_attribute(naming, changes):
    assert_refused(naming, pet(**changes))
