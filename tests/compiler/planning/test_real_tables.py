"""The published tables. The expected tasks follow from the catalogue and the publishers' descriptions."""

import json

from PIL import Image

import overread
from tests.support.annotations import planned, rules_of, types_of


def test_breast_compiles_to_a_benchmark_that_the_oracle_solves(data, tmp_path, cli):
    folder = data / "breast-lesions-usg"
    arguments = [*folder.glob("*.xlsx"), "--images", folder, "--goal", "Read breast ultrasound", "--items", 60]
    made = json.loads(cli("compile", *arguments, "--out", tmp_path / "bench", "--json").stdout)
    types = {task["answer_field"]: task["type"] for task in made["plan"]["tasks"]}
    descriptors = ["Shape", "Margin", "Echogenicity", "Posterior_features", "Halo", "Calcifications", "Skin_thickening"]
    assert types == dict.fromkeys(descriptors, "finding_attribute") | {
        "Tissue_composition": "anatomy_attribute",
        "BIRADS": "assessment_category",
        "Diagnosis": "diagnosis",
        "Classification": "pathology_status",
        "Mask_tumor_filename": "detection",
    }
    rules = {each["field"]: each["rule"] for each in made["plan"]["rejected"]}
    assert {rules[name] for name in ("Age", "Symptoms", "Signs", "Verification")} == {"not_visible"}
    assert "156 of 256 rows have no image" in " ".join(made["notes"])
    assert overread.run(tmp_path / "bench", agent="oracle", out=tmp_path / "run").metrics["accuracy"].value == 1


def test_bus_bra(data):
    spec, _ = planned(data / "tables/bus_data.csv")
    assert types_of(spec) == {
        "BIRADS": "assessment_category",
        "Histology": "diagnosis",
        "Pathology": "pathology_status",
        "BBOX": "detection",
    }
    assert spec.sources.group == "Case"


def test_ucsf_pdgm(data):
    spec, _ = planned(data / "tables/UCSF-PDGM-metadata_v2.csv")
    assert types_of(spec) == {"WHO CNS Grade": "severity_grading", "Final pathologic diagnosis (WHO 2021)": "diagnosis"}
    assert {rules_of(spec)[name] for name in ("IDH", "MGMT status", "OS", "EOR")} == {"not_visible"}


def test_nsclc(data):
    spec, _ = planned(*(data / "tables").glob("NSCLC*.csv"), "Read lung cancer on CT")
    assert [task.type for task in spec.tasks] == ["anatomy_identification", *["severity_grading"] * 4, "diagnosis"]
    assert "right upper lobe" in spec.tasks[0].items.options
    assert {rules_of(spec)[name] for name in ("Lymphovascular invasion", "EGFR mutation status")} == {"not_visible"}


def test_bccd_asks_for_no_cell_of_which_images_have_many(data):
    spec, _ = planned(data / "bccd/BCCD", "Recognise and locate blood cells")
    assert [task.type for task in spec.tasks] == ["finding_type", "visual_grounding"]
    assert "RBC" not in spec.tasks[1].evidence.values


def test_the_layout_of_isic_2018_gives_the_papers_seven_tasks(tmp_path):
    classes = ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"]
    features = ["globules", "milia_like_cyst", "negative_network", "pigment_network", "streaks"]

    def picture(name, box=None, shade=0):
        image = Image.new("L", (48, 32), shade)
        image.paste(255, box or (0, 0, 0, 0))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(tmp_path / name)

    lines = [",".join(["image", *classes])]
    for n in range(21):
        lines.append(",".join([f"ISIC_00345{n:02}", *("1.0" if n % 7 == k else "0.0" for k in range(7))]))
        picture(f"Task3_Input/ISIC_00345{n:02}.jpg", (n, 2, n + 9, 20), 90)
    for n in range(12):
        picture(f"Task1-2_Input/ISIC_00121{n:02}.jpg", (n, 5, n + 20, 25), 120)
        picture(f"Task1_GroundTruth/ISIC_00121{n:02}_segmentation.png", (n, 5, n + 20, 25))
        for k, feature in enumerate(features):
            picture(f"Task2_GroundTruth/ISIC_00121{n:02}_attribute_{feature}.png", n % (k + 2) and (15, 9, 19, 12))
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    made = overread.compile_benchmark(
        tmp_path / "labels.csv", goal="Evaluate dermoscopy reading", images=tmp_path, out=tmp_path / "bench"
    )
    expected = [*(f"finding_attribute.{feature}" for feature in features), "diagnosis", "detection"]
    assert [task.id for task in made.tasks if task.items] == expected
    assert "melanoma" in made.plan.tasks[5].options


def test_planning_again_keeps_the_edited_specification(data, tmp_path):
    table, spec = data / "tables/bus_data.csv", tmp_path / "spec.yaml"
    overread.plan(table, goal="Locate lesions", out=spec)
    spec.write_text(edited := spec.read_text() + "# my note\n")
    overread.plan(table, goal="Locate lesions", out=spec)
    assert (tmp_path / "spec.1.yaml").read_text() == edited


def test_breast_is_planned_without_its_images(data):
    spec, _ = planned(*(data / "breast-lesions-usg").glob("*.xlsx"))
    (detection,) = (task for task in spec.tasks if task.type == "detection")
    # 256 rows, less 4 without a lesion and 7 with further ones.
    assert (len(spec.tasks), detection.evidence.eligible) == (12, 245)


def test_compiling_again_says_where_the_edits_went(data, tmp_path):
    arguments = {"goal": "Locate blood cells", "out": tmp_path / "bench", "items": 2}
    (tmp_path / "bench.yaml").write_text("requirement: {goal: mine}\ntasks: []\n")
    assert "bench.1.yaml" in str(overread.compile_benchmark(data / "bccd/BCCD", **arguments))
