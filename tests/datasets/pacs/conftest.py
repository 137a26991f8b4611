import pytest
from pydicom import FileMetaDataset, uid

from overread.datasets.pacs import draft_manifest
from overread.datasets.pacs.labels import DicomOptions
from overread.tables import read_table
from tests.support import dicom


class Pacs:
    """Builds an export in `root`, and drafts it."""

    def __init__(self, home):
        self.root, self.table, self.out = home / "export", home / "labels.csv", home / "draft"

    def series(self, folder, patient="A", modality="CT", *, uid_=None, **attributes):
        attributes = {"PatientID": patient, "SeriesInstanceUID": uid_ or uid.generate_uid()} | attributes
        slices = dicom.slices(dicom.numbered(), modality=modality, **attributes)
        return [dicom.save(each, self.root / folder / f"IM{each.SOPInstanceUID[-12:].strip('.')}") for each in slices]

    def mask(self, name, patient="A", structures=("GTV",), *, frame="1.2.3.4", on=None, study="1.2.3", seg=False):
        item, numbered = dicom.item, list(enumerate(structures, start=1))
        references = [item(SeriesInstanceUID=on)] if on else []
        mask = item(SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID=uid.generate_uid())
        mask.update({"PatientID": patient, "StudyInstanceUID": study, "Modality": "SEG" if seg else "RTSTRUCT"})
        if seg:
            mask.SOPClassUID, mask.FrameOfReferenceUID = uid.SegmentationStorage, frame
            mask.ReferencedSeriesSequence = references
            mask.SegmentSequence = [item(SegmentNumber=n, SegmentLabel=label) for n, label in numbered]
        else:
            studies = [item(RTReferencedSeriesSequence=references)]
            corners = [-10, -20, 32, -8, -20, 32, -8, -18, 32]
            contours = [item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=3, ContourData=corners)]
            mask.SOPClassUID = uid.RTStructureSetStorage
            mask.ReferencedFrameOfReferenceSequence = [
                item(FrameOfReferenceUID=frame, RTReferencedStudySequence=studies)
            ]
            mask.StructureSetROISequence = [item(ROINumber=n, ROIName=label) for n, label in numbered]
            mask.ROIContourSequence = [item(ReferencedROINumber=n, ContourSequence=contours) for n, _ in numbered]
        mask.file_meta = FileMetaDataset()
        mask.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        return dicom.save(mask, self.root / name)

    def draft(self, labels="patient,label\nA,benign\n", **options):
        """The manifest's rows as they read back. The rest is in `left_out` and `review`."""
        self.table.write_text(labels)
        self.result = draft_manifest(self.root, DicomOptions(labels=self.table, **options), self.out)
        self.left_out = "\n".join(f"{each.patient}|{each.what}|{each.reason}" for each in self.result.left_out)
        self.review = "\n".join(self.result.to_review)
        table = read_table(self.out if self.out.suffix else self.out / "manifest.csv")
        return [{column: row.text(column) for column in table.columns} for row in table.rows]


@pytest.fixture
def pacs(tmp_path):
    return Pacs(tmp_path)
