import numpy as np
import pytest
from pytest import approx

from overread.imaging.masks import read_mask, region_statistics
from overread.imaging.suv import suv_factors
from overread.imaging.volumes import read_volume
from tests.imaging.suv.support import UNDECAYED, assert_refused, item, minutes, pet, warnings_of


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
