"""The peer of `overread info`: `python _sitk_info.py SERIES RTSTRUCT ROI`, for axial PET in Bq/mL. No checks."""

import json
import sys
from datetime import datetime

import numpy as np
import pydicom
import SimpleITK as sitk
from skimage.draw import polygon

folder, rtstruct, roi = sys.argv[1:]
files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder)
image, header, structures = sitk.ReadImage(files), pydicom.dcmread(files[0]), pydicom.dcmread(rtstruct)
tracer = header.RadiopharmaceuticalInformationSequence[0]
scan, injection = (
    datetime.strptime(at[:6], "%H%M%S") for at in (header.SeriesTime, tracer.RadiopharmaceuticalStartTime)
)
dose = tracer.RadionuclideTotalDose * 0.5 ** ((scan - injection).seconds / tracer.RadionuclideHalfLife)
activity = sitk.GetArrayViewFromImage(image)
inside = np.zeros(activity.shape, bool)
number = next(item.ROINumber for item in structures.StructureSetROISequence if item.ROIName == roi)
for contour in next(c for c in structures.ROIContourSequence if c.ReferencedROINumber == number).ContourSequence:
    points = np.reshape(contour.ContourData, (-1, 3)).tolist()
    i, j, k = np.transpose([image.TransformPhysicalPointToContinuousIndex(point) for point in points])
    inside[round(k[0])][polygon(j, i, inside.shape[1:])] ^= True
suv = activity[inside] * header.PatientWeight * 1000 / dose
print(
    json.dumps({"volume_ml": suv.size * np.prod(image.GetSpacing()) / 1000, "median": np.median(suv), "max": suv.max()})
)
