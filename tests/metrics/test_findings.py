import csv

import pytest

from overread.metrics.findings import finding_f1, findings_section, read_findings

YES, MAYBE = "present", "uncertain"
CODES = {
    "cardiomegaly": ("Cardiomegaly", "Cardiac Shadow/enlarged", "Heart/enlarged"),
    "opacity": ("Opacity", "Infiltrate", "Airspace Disease"),
    "consolidation": ("Consolidation",),
    "pneumonia": ("Pneumonia",),
    "atelectasis": ("Pulmonary Atelectasis",),
    "edema": ("Pulmonary Edema",),
    "congestion": ("Pulmonary Congestion",),
    "effusion": ("Pleural Effusion",),
    "pneumothorax": ("Pneumothorax", "Hydropneumothorax"),
    "nodule_or_mass": ("Nodule", "Mass"),
    "granuloma": ("Granuloma", "Calcified Granuloma"),
    "scarring": ("Cicatrix", "Pulmonary Fibrosis"),
    "fracture": ("Fractures, Bone",),
    "hiatal_hernia": ("Hernia, Hiatal",),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No edema", {}),
        ("Edema", {"edema": YES}),
        ("The oedema has resolved.", {}),
        ("Edema has resolved since Monday", {}),
        ("Resolved edema, new effusion", {"effusion": YES}),
        ("Edema has resolved, effusion persists", {"effusion": YES}),
        ("The edema has not resolved", {"edema": YES}),
        ("Partially resolved edema", {"edema": YES}),
        ("Edema and effusion have resolved", {}),
        ("Cardiomegaly persists and the edema has resolved", {"cardiomegaly": YES}),
        ("no effusion or pneumothorax", {}),
        ("No mass, large effusion, or pneumothorax", {}),
        ("No mass, large effusion/pneumothorax", {}),
        ("No mass, effusion, pneumothorax is seen", {}),
        ("No pneumothorax, effusion is present", {"effusion": YES}),
        ("No pneumothorax, small left effusion", {"effusion": YES}),
        ("No pneumothorax but a 1.5 cm nodule", {"nodule_or_mass": YES}),
        ("No pneumothorax and the heart is enlarged", {"cardiomegaly": YES}),
        ("Cardiomegaly without edema", {"cardiomegaly": YES}),
        ("Cardiomegaly, no edema", {"cardiomegaly": YES}),
        ("The heart is not enlarged", {}),
        ("Heart size: mildly enlarged", {"cardiomegaly": YES}),
        ("Normal heart size, enlarged thyroid", {}),
        ("No significant change in the effusion", {"effusion": YES}),
        ("No fibrotic changes or effusion", {}),
        ("No acute change or pneumothorax", {}),
        ("No increased opacity", {}),
        ("A nodule not seen on the prior study", {"nodule_or_mass": YES}),
        ("A pneumothorax is not clearly seen", {}),
        ("Pneumothorax: none\nEffusion: small", {"effusion": YES}),
        ("- no effusion\n- nodule", {"nodule_or_mass": YES}),
        ("There is no\npleural effusion", {}),
        ("Cannot exclude pneumonia", {"pneumonia": MAYBE}),
        ("Pneumonia can’t be entirely excluded", {"pneumonia": MAYBE}),
        ("Pneumonia is not excluded", {"pneumonia": MAYBE}),
        ("Pneumonia is excluded", {}),
        ("An opacity that may be pneumonia", {"opacity": YES, "pneumonia": MAYBE}),
        ("No opacity to suggest pneumonia", {}),
        ("No opacity consistent with pneumonia", {}),
        ("Atelectasis vs. scarring", {"atelectasis": MAYBE, "scarring": MAYBE}),
        ("Possible edema. Edema is present.", {"edema": YES}),
        ("No left effusion. Right effusion.", {"effusion": YES}),
        ("Pericardial effusion and subcutaneous emphysema", {}),
        ("The chest tube has been removed", {}),
    ],
)
def test_negation_and_uncertainty_are_read(text, expected):
    assert read_findings(text) == expected


def test_finding_f1_on_paper():
    assert finding_f1({}, {}) == 1
    assert finding_f1({"edema": YES}, {}) == 0
    assert finding_f1({"edema": YES, "effusion": MAYBE}, {"edema": YES, "effusion": YES, "fracture": YES}) == 0.6


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("INDICATION: cough\nFINDINGS: Clear.\nIMPRESSION: Well.", "Clear."),
        ("Findings: Clear. Impression: Well.", "Clear."),
        ("## Findings\nClear.\n\n**Impression:** Well.", "Clear."),
        ("Chest film FINDINGS: Clear IMPRESSION: Well", "Clear"),
        ("FINDINGS AND IMPRESSION: Clear.", "Clear."),
        ("FINDINGS:\nIMPRESSION: Well.", "Well."),
        ("Edema. No other findings: the rest is clear.", "Edema. No other findings: the rest is clear."),
    ],
)
def test_the_findings_section_is_scored_if_there_is_one(report, expected):
    assert findings_section(report) == expected


def test_findings_agree_with_the_terms_that_indexers_coded(data):
    with (data / "iu-xray" / "indiana_reports.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["MeSH"] != "No Indexing" and int(row["uid"]) % 2 == 0]
    coded, read, present = set(), set(), set()
    for row in rows:
        terms = [term.strip() for term in row["MeSH"].split(";")]
        coded |= {(row["uid"], name) for name, codes in CODES.items() if any(t.startswith(codes) for t in terms)}
        found = read_findings(f"{row['findings']}\n\n{row['impression']}")
        read |= {(row["uid"], name) for name in found if name in CODES}
        present |= {(row["uid"], name) for name in found if name in CODES and found[name] == YES}
    assert (len(rows), len(coded)) == (1879, 1226)
    agreement = [len(found & coded) / len(whole) for found in (read, present) for whole in (found, coded)]
    assert agreement == pytest.approx([0.85, 0.96, 0.96, 0.88], abs=0.01)
