"""What a slice's rescaled values measure."""

import math
import re
from typing import NamedTuple

from overread.imaging.suv.header import Header, as_number, refusal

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


class Quantity(NamedTuple):
    """Rescaled values times `scale` are in `kind`: `ACTIVITY` (Bq/ml), or a term of SUVType."""

    kind: str
    scale: float = 1.0


def quantity_of(header: Header) -> Quantity:
    _require_attenuation_correction(header)
    units, suv_type = header.text("Units"), header.text("SUVType")
    if not units and header.value("RealWorldValueMappingSequence"):
        return _mapped(header)
    units = units or header.text("RescaleType")
    if units == "BQML":
        return Quantity(ACTIVITY)
    if units in ("GML", "CM2ML"):
        kind = suv_type or ("BW" if units == "GML" else "BSA")
        if (kind == "BSA") != (units == "CM2ML") or kind == ACTIVITY:
            raise refusal(f"Units {units} contradicts SUVType {suv_type}")
        return Quantity(kind)
    if units in ("CNTS", "CPS"):
        return (_philips(header) if units == "CNTS" else None) or _calibrated_counts(header, units)
    if units in _NOT_UPTAKE:
        raise refusal(f"Units is {units} ({_NOT_UPTAKE[units]})", _OTHER_SERIES)
    raise refusal("Units is missing" if units in ("", "US") else f'Units is "{units}", which DICOM does not define')


def _require_attenuation_correction(header: Header) -> None:
    corrections, stated = header.terms("CorrectedImage"), header.text("AttenuationCorrected")
    if stated == "NO" or (corrections and "ATTN" not in corrections):
        evidence = "AttenuationCorrected is NO" if stated == "NO" else "CorrectedImage lacks ATTN"
        raise refusal(f"the series is not corrected for attenuation ({evidence})", _OTHER_SERIES)
    if not corrections and not stated:
        header.warn("CorrectedImage is missing, so the series is taken to be corrected for attenuation.")


def _philips(header: Header) -> Quantity | None:
    """Philips writes zero for a factor that it could not work out."""
    suv, activity = (
        as_number(header.private(*_PHILIPS, element) or 0, f"Philips' scale factor (7053,10{element:02X})")
        for element in (0x00, 0x09)
    )
    if suv > 0 and header.text("SUVType") in ("", "BW"):
        return Quantity("BW", suv)
    if activity > 0:
        return Quantity(ACTIVITY, activity)
    if suv > 0:
        raise refusal(f"Philips' SUV scale factor is defined for body weight, but SUVType is {header.text('SUVType')}")
    return None


def _calibrated_counts(header: Header, units: str) -> Quantity:
    """Once calibrated against a dose calibrator, one count per second in a voxel is one becquerel in it."""
    if "PHILIPS" in header.text("Manufacturer"):
        raise refusal(f"Units is {units}, without Philips' scale factors (7053,1000) and (7053,1009)")
    if "DCAL" not in header.terms("CorrectedImage"):
        raise refusal(f"Units is {units}, with no scale factor and no DCAL in CorrectedImage", _OTHER_SERIES)
    if (factor := header.number("DoseCalibrationFactor")) not in (None, 1):
        cause = f"Units is {units}, yet DoseCalibrationFactor ({factor:g}) says that the values were scaled to Bq/ml"
        raise refusal(cause, _OTHER_SERIES)
    spacing = header.value("PixelSpacing")
    sides = [as_number(side, "PixelSpacing") for side in spacing] if hasattr(spacing, "__len__") else []
    if len(sides) != 2 or min(sides) <= 0:
        raise refusal(f"Units is {units}, and PixelSpacing does not give the size of a voxel")
    voxel_ml = math.prod(sides) * header.positive("SliceThickness") / 1000
    seconds = header.positive("ActualFrameDuration") / 1000 if units == "CNTS" else 1.0
    header.warn(f"Units is {units} with DCAL, read as decays in each voxel; check the SUV against the scanner's.")
    return Quantity(ACTIVITY, 1 / (voxel_ml * seconds))


def _mapped(header: Header) -> Quantity:
    """A real-world value mapping starts from stored values, so the rescale that was applied is divided out."""
    mappings = {}
    for item in header.value("RealWorldValueMappingSequence"):
        for code in map(header.within, item.get("MeasurementUnitsCodeSequence") or []):
            unit = code.text("CodeValue") or code.text("LongCodeValue")
            # Earlier editions of the standard put the annotation first: {SUVbw}g/ml.
            mappings[re.sub(r"^(\{.+\})(.+)$", r"\2\1", unit)] = header.within(item)
    known = next((code for code in _CODES if code in mappings), None)
    if known is None:
        stated = ", ".join(mappings) or "missing"
        raise refusal(f"the unit in RealWorldValueMappingSequence is {stated}", _OTHER_SERIES)
    mapping = mappings[known]
    slope = header.number("RescaleSlope")
    if slope is not None and slope <= 0:
        raise refusal(f"RescaleSlope is {slope:g}")
    scale = mapping.positive("RealWorldValueSlope") / (slope or 1.0)
    intercept = mapping.number("RealWorldValueIntercept") or 0.0
    if not math.isclose(intercept, scale * (header.number("RescaleIntercept") or 0.0), rel_tol=1e-4, abs_tol=1e-9):
        raise refusal("RealWorldValueIntercept does not match RescaleIntercept")
    return Quantity(_CODES[known], scale)
