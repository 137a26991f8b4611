import io

import pydicom
import pytest
from pytest import approx

from tests.imaging.suv.support import UNDECAYED, assert_refused, factor, item, minutes, pet, warnings_of, with_private

DATE_TIME, TIME = "RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"
AFTER_MIDNIGHT = {"SeriesTime": "003000", "AcquisitionTime": "003000"}
ZIRCONIUM_S = 282_276


@pytest.mark.parametrize(
    "changes",
    [
        {DATE_TIME: None},
        {TIME: None},
        {DATE_TIME: "20240310"},
        {DATE_TIME: None, TIME: "10:00:00"},
        {DATE_TIME: None, TIME: "10"},
        {DATE_TIME: "20240309233000.00", TIME: "233000", **AFTER_MIDNIGHT},
        {DATE_TIME: "20240310090000+0000", TIME: None, "TimezoneOffsetFromUTC": "+0100"},
        {DATE_TIME: "20240310150000+0000"},
        {DATE_TIME: "20240310100000-0500"},
    ],
)
def test_each_way_of_stating_the_injection_gives_the_same_hour(changes):
    assert minutes(pet(**changes)) == approx([60])
    assert not warnings_of(pet(**changes))


@pytest.mark.parametrize(
    "changes",
    [
        {DATE_TIME: None, TIME: "233000", **AFTER_MIDNIGHT},
        {DATE_TIME: "20240310233000", TIME: None, **AFTER_MIDNIGHT},
        {DATE_TIME: "20240311100000"},
        {DATE_TIME: "20240309100000"},
        {DATE_TIME: "20190704100000", TIME: None},
        {DATE_TIME: "19000101000000"},
        {"SeriesDate": None, "AcquisitionDate": "00000000"},
    ],
)
def test_a_missing_or_shifted_date_is_inferred_with_a_warning(changes):
    assert minutes(pet(**changes)) == approx([60])
    assert "60 minutes before the scan" in warnings_of(pet(**changes))


def test_the_date_time_outranks_the_time_with_a_warning():
    conflicting = pet(**{TIME: "090000"})
    assert minutes(conflicting) == approx([60])
    assert "differs" in warnings_of(conflicting)


def test_a_long_lived_tracer_decays_over_days():
    scan = pet(RadionuclideHalfLife=ZIRCONIUM_S, **{DATE_TIME: "20240305100000"})
    assert minutes(scan, half_life_s=ZIRCONIUM_S) == approx([5 * 1440 + 60])


@pytest.mark.parametrize("stated", [None, "20190704100000", "20240312100000"])
def test_the_day_of_a_long_lived_injection_is_never_inferred(stated):
    assert_refused(DATE_TIME, pet(RadionuclideHalfLife=ZIRCONIUM_S, **{DATE_TIME: stated}))


def test_a_long_lived_tracer_on_its_first_day_is_doubted():
    assert "dates replaced" in warnings_of(pet(RadionuclideHalfLife=ZIRCONIUM_S))


def test_only_a_dynamic_scan_may_start_well_before_the_injection():
    late = {DATE_TIME: None, TIME: "112000"}
    assert minutes(pet(SeriesType=["DYNAMIC", "IMAGE"], **late)) == approx([-20])
    assert_refused(TIME, pet(**late))


@pytest.mark.parametrize(("keyword", "value"), [("RadionuclideTotalDose", 350), ("PatientWeight", 70_000)])
def test_megabecquerels_and_grams_are_recognised(keyword, value):
    assert factor(pet(**{keyword: value})) == approx(2 * UNDECAYED)
    assert keyword in warnings_of(pet(**{keyword: value}))


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("PatientWeight", None),
        ("PatientWeight", 0),
        ("PatientWeight", 700),
        ("PatientWeight", "NaN"),
        ("RadionuclideTotalDose", None),
        ("RadionuclideTotalDose", 9.5),
        ("RadionuclideTotalDose", 350_000),
        ("RadionuclideHalfLife", None),
        ("RadiopharmaceuticalInformationSequence", None),
        (TIME, "256100"),
    ],
)
def test_a_missing_or_unlikely_fact_is_refused_by_name(keyword, value):
    assert_refused(keyword, pet(**{keyword: value}))


def test_missing_or_blanked_times_are_refused():
    assert_refused(TIME, pet(**{DATE_TIME: None, TIME: None}))
    assert_refused("00:00:00", pet(SeriesTime="000000", AcquisitionTime="000000", **{DATE_TIME: None, TIME: "000000"}))


def test_two_different_injections_are_refused():
    scan = pet()
    scan.RadiopharmaceuticalInformationSequence.append(item(RadionuclideTotalDose=1e8))
    assert_refused("2 different injections", scan)


# Over ten minutes, a half-life of an hour puts the mean activity at 300 - ln 2 x 600² / (24 x 3600) seconds.
TEN_MINUTES, TO_AVERAGE_S = {"ActualFrameDuration": 600_000}, 297.112
GE, SIEMENS = (0x0009, "GEMS_PETD_01", 0x0D), (0x0071, "SIEMENS MED PT", 0x22)


def beds(first_offset_s, **changes):
    return [
        pet(AcquisitionTime=time, FrameReferenceTime=round((first_offset_s + s) * 1000), **TEN_MINUTES, **changes)
        for time, s in (("112000", 1200), ("110000", 0), ("111000", 600))
    ]


def test_values_corrected_to_the_injection_are_not_corrected_again():
    assert minutes(pet(DecayCorrection="ADMIN", RadionuclideHalfLife=None, SeriesTime=None)) == approx([0])


def test_all_beds_are_corrected_to_one_start():
    assert minutes(*beds(TO_AVERAGE_S)) == approx([60] * 3)
    assert not warnings_of(*beds(TO_AVERAGE_S))


def test_a_series_cropped_to_its_last_bed_keeps_the_start_of_the_scan():
    assert minutes(beds(TO_AVERAGE_S)[0]) == approx([60])


@pytest.mark.parametrize("series", [{"SeriesTime": "143000"}, {"SeriesTime": "090000"}, {"SeriesDate": "20240401"}])
@pytest.mark.parametrize(("maker", "offset_s"), [("SIEMENS", TO_AVERAGE_S), ("GE MEDICAL SYSTEMS", 0)])
@pytest.mark.parametrize("count", [1, 3])
def test_a_rewritten_series_time_is_worked_out_from_the_frames(series, maker, offset_s, count):
    slices = beds(offset_s, Manufacturer=maker, **series)[:count]
    assert minutes(*slices) == approx([60] * count, abs=0.01)
    assert "Series" in warnings_of(*slices)


def test_without_frame_times_the_first_acquisition_is_the_start():
    slices = [pet(SeriesTime="143000", AcquisitionTime=time) for time in ("111000", "110000")]
    assert minutes(*slices) == approx([60, 60])
    assert "first AcquisitionTime" in warnings_of(*slices)


def test_frames_that_agree_on_no_start_are_refused():
    slices = beds(TO_AVERAGE_S, SeriesTime="143000")
    slices[0].FrameReferenceTime = 300_000
    assert_refused("FrameReferenceTime", *slices)


@pytest.mark.parametrize("address", [GE, SIEMENS])
@pytest.mark.parametrize("stated", ["20240310103000.00", "20190704103000"])
def test_a_vendors_own_time_wins_even_as_bytes_or_with_an_unshifted_date(address, stated):
    scan = with_private(pet(), *address, "DT", stated)
    stream = io.BytesIO()
    pydicom.dcmwrite(stream, scan, implicit_vr=True, little_endian=True)
    implicit = pydicom.dcmread(io.BytesIO(stream.getvalue()), force=True)
    for dataset in (scan, implicit, with_private(pet(), *address, "UN", stated.encode() + b"\0")):
        assert minutes(dataset) == approx([30])
        assert "10:30:00" in warnings_of(dataset)


def test_uncorrected_beds_each_decay_to_their_own_average():
    expected = [start + TO_AVERAGE_S / 60 for start in (80, 60, 70)]
    assert minutes(*beds(TO_AVERAGE_S, DecayCorrection="NONE")) == approx(expected, abs=1e-3)


@pytest.mark.parametrize("offset_s", [0, TO_AVERAGE_S])
def test_uncorrected_beds_with_one_acquisition_time_are_timed_by_their_offsets(offset_s):
    slices = beds(offset_s, DecayCorrection="NONE")
    for dataset in slices:
        dataset.AcquisitionTime = "110000"
    assert minutes(*slices) == approx([start + TO_AVERAGE_S / 60 for start in (80, 60, 70)], abs=1e-3)


@pytest.mark.parametrize("date", ["20240311", "20240310", None])
def test_uncorrected_beds_may_cross_midnight(date):
    night = {"DecayCorrection": "NONE", "SeriesTime": "235500", **TEN_MINUTES}
    night |= {"RadiopharmaceuticalStartDateTime": "20240310230000", "RadiopharmaceuticalStartTime": "230000"}
    slices = [pet(AcquisitionTime="235500", **night), pet(AcquisitionTime="000500", AcquisitionDate=date, **night)]
    assert minutes(*slices) == approx([55 + TO_AVERAGE_S / 60, 65 + TO_AVERAGE_S / 60], abs=1e-3)


@pytest.mark.parametrize(
    ("naming", "changes"),
    [
        ("DecayCorrection is missing", {"DecayCorrection": None}),
        ("DecayCorrection is END", {"DecayCorrection": "END"}),
        ("ActualFrameDuration", {"DecayCorrection": "NONE"}),
        ("AcquisitionTime", {"DecayCorrection": "NONE", "AcquisitionTime": None}),
        ("SeriesTime", {"SeriesTime": None, "AcquisitionTime": None}),
    ],
)
def test_unknown_timing_is_refused_by_name(naming, changes):
    assert_refused(naming, pet(**changes))
