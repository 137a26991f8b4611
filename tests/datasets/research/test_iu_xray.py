from PIL import Image

from overread import import_benchmark
from overread.core.writer import writing
from overread.datasets.research.automedbench import add_staged_reports
from tests.support.track_cohort import Cohort


def test_each_real_study_with_images_is_one_case(data, tmp_path):
    imported = import_benchmark("iu-xray", data / "iu-xray", out=tmp_path / "benchmark")
    views = {item.reference.source_id: len(item.case.files) for item in Cohort(tmp_path / "benchmark").items}
    assert views == {"7": 2, "25": 1, "54": 2, "100": 1, "303": 1, "1000": 1, "1001": 1, "1900": 2}
    assert len(imported.left_out["its images are not here"]) == 3843
    assert "IM-" not in (tmp_path / "benchmark/public/cases.jsonl").read_text()


def test_both_namings_are_one_view_and_the_frontal_comes_first(tmp_path):
    for width, name in ((8, "CXR1_1_IM-01-1.png"), (8, "1_IM-01-1.dcm.png"), (9, "CXR1_IM-01-2.png")):
        Image.new("L", (width, 8)).save(tmp_path / name)
    Image.new("L", (8, 8)).save(tmp_path / "CXR2_IM-02-1.png")
    (tmp_path / "indiana_reports.csv").write_text("uid,findings,impression\n1,,Clear.\n2,,\n")
    (tmp_path / "indiana_projections.csv").write_text(
        "uid,filename,projection\n1,1_IM-01-1.dcm.png,Lateral\n1,1_IM-01-2.dcm.png,Frontal\n"
    )
    imported = import_benchmark("iu-xray", tmp_path, out=tmp_path / "benchmark")
    cohort = Cohort(tmp_path / "benchmark")
    [item] = cohort.items
    assert imported.left_out == {"its report is empty": ["2"]}
    assert item.case.documents["manifest.json"]["image_files"] == ["images/01.jpg", "images/02.jpg"]
    assert Image.open(cohort.files.path(item.case.files["images/01.jpg"])).width == 9
    assert cohort.values(cohort.mark(cohort.perfect()))["task"] == 1


def test_a_staged_study_keeps_its_limits_and_findings(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("L", (8, 8)).save(tmp_path / "images/01.jpg")
    (tmp_path / "manifest.json").write_text('{"case_id": "p", "image_files": ["01.jpg"]}')
    (tmp_path / "report.txt").write_text("INDICATION: Cough.\nFINDINGS: Edema.\nIMPRESSION: Unwell.")
    with writing(tmp_path / "benchmark") as writer:
        parameters = add_staged_reports({"report_min_chars": 60}, [("p", tmp_path, tmp_path)], {}, writer)
    assert parameters == {"min_chars": 60, "max_chars": 8000, "min_letters": 20}
    assert writer.references[0].truth == {"findings": "Edema.", "staged": {"findings": "Edema."}}
