"""Converts the values of a PET series to body-weight standardised uptake values (SUV).

SUV = activity concentration x body weight / the dose that is left at the moment that the values refer to. An SUV of
another type is converted by its measure of body size (DICOM PS3.3, PET Series Module, SUV Type).
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from overread.imaging.geometry import Floats
from overread.imaging.suv.header import PetHeader, as_number, headers_of, suv_error
from overread.imaging.suv.timing import corrected_to, dose_bq, half_life_s, injected_at, measured_at, tracer_of

if TYPE_CHECKING:
    from pydicom import Dataset

__all__ = ["SuvFactors", "suv_factors"]


_Source = TypeVar("_Source")
_Fact = TypeVar("_Fact", bound=Hashable)
# No frame is taken this many half-lives after the injection.
_MOST_HALF_LIVES = 30

ACTIVITY = "BQML"

_NOT_UPTAKE = {
    "NONE": "no unit",
    "CM2": "an area",
    "PCNT": "a percentage",
    "MGMINML": "a metabolic rate",
    "UMOLMINML": "a metabolic rate",
    "MLMING": "a flow",
    "MLMINML": "a flow",
    "MLG": "a volume of distribution",
    "MLML": "a volume fraction",
    "1CM": "an attenuation coefficient",
    "UMOLML": "a molar concentration",
    "PROPCNTS": "proportional to counts, not calibrated",
    "PROPCPS": "proportional to a count rate, not calibrated",
    "STDDEV": "standard deviations",
}
# The UCUM codes of enhanced PET, best first: those that need the fewest other attributes.
_CODES = {
    "G/ML{SUVBW}": "BW",
    "BQ/ML": ACTIVITY,
    "G/ML{SUVLBM}": "LBM",
    "G/ML{SUVLBM(JAMES128)}": "LBMJAMES128",
    "G/ML{SUVLBM(JANMA)}": "LBMJANMA",
    "G/ML{SUVIBW}": "IBW",
    "CM2/ML{SUVBSA}": "BSA",
}
_PHILIPS = (0x7053, "Philips PET Private Group")
_OTHER_SERIES = "Use the attenuation-corrected series in Bq/ml or SUV."

_Formula = Callable[[float, float], float]

# Kilograms, from weight in kg and height in cm: for a man, then for a woman.
_MASSES: dict[str, tuple[_Formula, _Formula]] = {
    "LBM": (lambda w, h: 1.10 * w - 120 * (w / h) ** 2, lambda w, h: 1.07 * w - 148 * (w / h) ** 2),
    "LBMJAMES128": (lambda w, h: 1.10 * w - 128 * (w / h) ** 2, lambda w, h: 1.07 * w - 148 * (w / h) ** 2),
    "LBMJANMA": (
        lambda w, h: 9270 * w / (6680 + 216 * w / (h / 100) ** 2),
        lambda w, h: 9270 * w / (8780 + 244 * w / (h / 100) ** 2),
    ),
    "IBW": (lambda w, h: 48.0 + 1.06 * (h - 152), lambda w, h: 45.5 + 0.91 * (h - 152)),
}
_HEAVIEST_KG = 500
_TALLEST_M = 2.8


@dataclass(frozen=True, eq=False)
class SuvFactors:
    """One multiplier for each slice or stored frame, and what was assumed in order to find them."""

    factors: Floats
    warnings: tuple[str, ...] = ()


def suv_factors(datasets: Sequence[Dataset]) -> SuvFactors:
    """Find the factors from a PET series' rescaled values (stored x RescaleSlope + RescaleIntercept) to SUV.

    Give every slice of the series, in any order, since the start of the scan is found from all of them. Raises
    `InputError`, naming the attribute, where the headers do not settle the answer.
    """
    warnings: list[str] = []
    headers = headers_of(datasets, warnings)
    if not headers:
        raise suv_error("the series has no slices", fix="")
    quantities = [_quantity_of(header) for header in headers]
    factors = np.array([quantity.scale for quantity in quantities])
    if _same_in_all(quantities, "Units or SUVType", lambda quantity: quantity.kind) == ACTIVITY:
        factors *= _from_activity(headers)
    else:
        factors *= _same_in_all(
            headers, "PatientWeight or PatientSize", lambda h: _to_body_weight(h, quantities[0].kind)
        )
    return SuvFactors(factors, tuple(warnings))


def _from_activity(headers: Sequence[PetHeader]) -> Floats:
    weight = _same_in_all(headers, "PatientWeight", _weight_kg)
    dose = _same_in_all(headers, "RadionuclideTotalDose", lambda header: dose_bq(header, weight))
    return np.asarray(weight * 1000 / dose * 2 ** _half_lives_elapsed(headers), dtype=np.float64)


def _half_lives_elapsed(headers: Sequence[PetHeader]) -> Floats:
    correction = _same_in_all(headers, "DecayCorrection", _decay_correction)
    if correction == "ADMIN":
        return np.zeros(len(headers))
    half_life = _same_in_all(headers, "RadionuclideHalfLife", half_life_s)
    for keyword in ("RadiopharmaceuticalStartDateTime", "RadiopharmaceuticalStartTime"):
        if len({tracer_of(header).text(keyword) for header in headers}) > 1:
            raise suv_error(f"the slices differ in {keyword}")
    moments = (corrected_to if correction == "START" else measured_at)(headers, half_life)
    injection = injected_at(headers[0], min(moments), half_life)
    elapsed = np.array([(moment - injection).total_seconds() for moment in moments]) / half_life
    if elapsed.max() > _MOST_HALF_LIVES or (max(moments) - min(moments)).total_seconds() > 12 * 3600:
        raise suv_error("AcquisitionDate and AcquisitionTime put the slices too far apart for one scan")
    return np.asarray(elapsed, dtype=np.float64)


def _decay_correction(header: PetHeader) -> str:
    stated = header.text("DecayCorrection") or {"YES": "START", "NO": "NONE"}.get(header.text("DecayCorrected"), "")
    if stated not in ("START", "ADMIN", "NONE"):
        raise suv_error(f"DecayCorrection is {stated or 'missing'}, where START, ADMIN or NONE is expected")
    corrections = header.terms("CorrectedImage")
    if corrections and ("DECY" in corrections) == (stated == "NONE"):
        header.warn(f"CorrectedImage disagrees about DECY; DecayCorrection {stated} is followed.")
    return stated


def _same_in_all(sources: Sequence[_Source], name: str, read: Callable[[_Source], _Fact]) -> _Fact:
    facts = {read(source) for source in sources}
    if len(facts) > 1:
        raise suv_error(f"the slices differ in {name}")
    return facts.pop()


class Quantity(NamedTuple):
    """What a slice measures. Its rescaled values times `scale` are in `kind`: `ACTIVITY` (Bq/ml), or an SUVType."""

    kind: str
    scale: float = 1.0


def _quantity_of(header: PetHeader) -> Quantity:
    _require_attenuation_correction(header)
    units, suv_type = header.text("Units"), header.text("SUVType")
    if not units and header.value("RealWorldValueMappingSequence"):
        return _from_value_mapping(header)
    units = units or header.text("RescaleType")
    if units == "BQML":
        return Quantity(ACTIVITY)
    if units in ("GML", "CM2ML"):
        kind = suv_type or ("BW" if units == "GML" else "BSA")
        if (kind == "BSA") != (units == "CM2ML") or kind == ACTIVITY:
            raise suv_error(f"Units {units} contradicts SUVType {suv_type}")
        return Quantity(kind)
    if units in ("CNTS", "CPS"):
        return (_from_philips_factors(header) if units == "CNTS" else None) or _calibrated_counts(header, units)
    if units in _NOT_UPTAKE:
        raise suv_error(f"Units is {units} ({_NOT_UPTAKE[units]})", _OTHER_SERIES)
    raise suv_error("Units is missing" if units in ("", "US") else f'Units is "{units}", which DICOM does not define')


def _require_attenuation_correction(header: PetHeader) -> None:
    corrections, stated = header.terms("CorrectedImage"), header.text("AttenuationCorrected")
    if stated == "NO" or (corrections and "ATTN" not in corrections):
        evidence = "AttenuationCorrected is NO" if stated == "NO" else "CorrectedImage lacks ATTN"
        raise suv_error(f"the series is not corrected for attenuation ({evidence})", _OTHER_SERIES)
    if not corrections and not stated:
        header.warn("CorrectedImage is missing, so the series is taken to be corrected for attenuation.")


def _from_philips_factors(header: PetHeader) -> Quantity | None:
    """Use Philips' private scale factors, if it has any. It writes zero for one that it could not work out."""
    suv, activity = (
        as_number(header.private(*_PHILIPS, element) or 0, f"Philips' scale factor (7053,10{element:02X})")
        for element in (0x00, 0x09)
    )
    if suv > 0 and header.text("SUVType") in ("", "BW"):
        return Quantity("BW", suv)
    if activity > 0:
        return Quantity(ACTIVITY, activity)
    if suv > 0:
        raise suv_error(
            f"Philips' SUV scale factor is defined for body weight, but SUVType is {header.text('SUVType')}"
        )
    return None


def _calibrated_counts(header: PetHeader, units: str) -> Quantity:
    """Convert counts. Once calibrated against a dose calibrator, a count per second in a voxel is one becquerel."""
    if "PHILIPS" in header.text("Manufacturer"):
        raise suv_error(f"Units is {units}, without Philips' scale factors (7053,1000) and (7053,1009)")
    if "DCAL" not in header.terms("CorrectedImage"):
        raise suv_error(f"Units is {units}, with no scale factor and no DCAL in CorrectedImage", _OTHER_SERIES)
    if (factor := header.number("DoseCalibrationFactor")) not in (None, 1):
        cause = f"Units is {units}, yet DoseCalibrationFactor ({factor:g}) says that the values were scaled to Bq/ml"
        raise suv_error(cause, _OTHER_SERIES)
    spacing = header.value("PixelSpacing")
    sides = [as_number(side, "PixelSpacing") for side in spacing] if hasattr(spacing, "__len__") else []
    if len(sides) != 2 or min(sides) <= 0:
        raise suv_error(f"Units is {units}, and PixelSpacing does not give the size of a voxel")
    voxel_ml = math.prod(sides) * header.positive("SliceThickness") / 1000
    seconds = header.positive("ActualFrameDuration") / 1000 if units == "CNTS" else 1.0
    header.warn(f"Units is {units} with DCAL, read as decays in each voxel; check the SUV against the scanner's.")
    return Quantity(ACTIVITY, 1 / (voxel_ml * seconds))


def _from_value_mapping(header: PetHeader) -> Quantity:
    """Use the real-world value mapping. It starts from stored values, so the rescale is divided out."""
    mappings = {}
    for item in header.value("RealWorldValueMappingSequence"):
        for code in map(header.within, item.get("MeasurementUnitsCodeSequence") or []):
            unit = code.text("CodeValue") or code.text("LongCodeValue")
            # Earlier editions of the standard put the annotation first: {SUVbw}g/ml.
            mappings[re.sub(r"^(\{.+\})(.+)$", r"\2\1", unit)] = header.within(item)
    known = next((code for code in _CODES if code in mappings), None)
    if known is None:
        stated = ", ".join(mappings) or "missing"
        raise suv_error(f"the unit in RealWorldValueMappingSequence is {stated}", _OTHER_SERIES)
    mapping = mappings[known]
    slope = header.number("RescaleSlope")
    if slope is not None and slope <= 0:
        raise suv_error(f"RescaleSlope is {slope:g}")
    scale = mapping.positive("RealWorldValueSlope") / (slope or 1.0)
    intercept = mapping.number("RealWorldValueIntercept") or 0.0
    if not math.isclose(intercept, scale * (header.number("RescaleIntercept") or 0.0), rel_tol=1e-4, abs_tol=1e-9):
        raise suv_error("RealWorldValueIntercept does not match RescaleIntercept")
    return Quantity(_CODES[known], scale)


def _weight_kg(header: PetHeader) -> float:
    stated = header.positive("PatientWeight")
    if stated <= _HEAVIEST_KG:
        return stated
    if not 1 < stated / 1000 <= _HEAVIEST_KG:
        raise suv_error(f"PatientWeight is {stated:g}, no likely weight in kilograms or grams")
    header.warn(f"PatientWeight is {stated:g}, too large for kilograms; it is read as grams.")
    return stated / 1000


def _to_body_weight(header: PetHeader, suv_type: str) -> float:
    """The multiplier from an SUV of this type to body-weight SUV."""
    if suv_type == "BW":
        return 1.0
    if suv_type != "BSA" and suv_type not in _MASSES:
        raise suv_error(f'SUVType is "{suv_type}", which DICOM does not define')
    weight, height = _weight_kg(header), _height_cm(header)
    if suv_type == "BSA":
        du_bois_cm2 = 71.84 * weight**0.425 * height**0.725
        return float(weight * 1000 / du_bois_cm2)
    male, female = (formula(weight, height) for formula in _MASSES[suv_type])
    sex = header.text("PatientSex")
    mass = {"M": male, "F": female, "O": (male + female) / 2}.get(sex)
    if mass is None:
        raise suv_error(f"SUVType {suv_type} depends on PatientSex, which is {sex or 'missing'}")
    if mass <= 0:
        raise suv_error(f"SUVType {suv_type} gives no positive mass for this PatientWeight and PatientSize")
    if sex == "O":
        header.warn(f"PatientSex is O, so SUVType {suv_type} is undone with the mean of the male and female formulas.")
    return weight / mass


def _height_cm(header: PetHeader) -> float:
    stated = header.positive("PatientSize")
    if stated <= _TALLEST_M:
        return stated * 100
    # Below a metre, the number could as well be inches or feet.
    if not 1 <= stated / 100 <= _TALLEST_M:
        raise suv_error(f"PatientSize is {stated:g}, no likely height in metres or centimetres")
    header.warn(f"PatientSize is {stated:g}, too large for metres; it is read as centimetres.")
    return stated
