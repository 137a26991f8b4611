"""The guidelines here are written for these tests."""

from itertools import pairwise
from pathlib import Path

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from overread import InputError
from overread.compiler.knowledge.guidelines import Guidelines, cite, passages_of
from overread.compiler.specification import Citation, Specification
from overread.core.documents import Section

SHAPES = "The shape of a mass is oval, round or irregular."


def write_pdf(path, *pages, password=None):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        stream.set_data(f"BT /F1 9 Tf 20 700 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        page.replace_contents(stream)
    if password:
        writer.encrypt(password)
    writer.write(path)


def spec_of(field, *options, response="choice", unclear=()):
    task = {
        "id": "finding_attribute",
        "type": "finding_attribute",
        "definition": {"category": "finding", "description": f"The {field} of the lesion."},
        "evidence": {"answer_field": field},
        "protocol": {"response": response, "metrics": ()},
        "items": {"templates": ["What is it?"], "options": options},
    }
    return Specification(
        name="test",
        requirement={"goal": "Describe lesions in breast ultrasound", "modality": "ultrasound"},
        sources={"table": "table.csv"},
        tasks=[task],
        questions=[{"field": name, "question": "What does it record?"} for name in unclear],
    )


def cited(path, *arguments, **more):
    return cite(spec_of(*arguments, **more), Guidelines.open(path)).tasks[0].definition.citations


def test_each_kind_of_file_is_cited_with_its_place(tmp_path):
    write_pdf(tmp_path / "atlas.pdf", "Breast ultrasound.", f"Scan in two planes. {SHAPES} Measure it.")
    (tmp_path / "a.md").write_text(f"# Masses\n{SHAPES}\n# Billing\nNone.")
    (tmp_path / "b.html").write_text(f"<h2>Masses</h2><p>Read on</p><p>{SHAPES}</p>")
    (tmp_path / "c.txt").write_text(SHAPES.replace("oval, ", "oval,\n"))
    for name, place in {"atlas.pdf": "page 2", "a.md": "Masses", "b.html": "Masses", "c.txt": ""}.items():
        found = cited(tmp_path / name, "Shape", "oval", "round", "irregular")
        assert found == (Citation(source=name, place=place, quote=SHAPES),)
    assert len(cited(tmp_path, "Shape", "oval", "round", "irregular")) == 2


@pytest.mark.parametrize(
    "text",
    [
        "Keep the ultrasound probe in good shape.",
        "Ultrasound tables are oval or round.",
        f"# Ultrasound\nUse gel.\n# Mammography\n{SHAPES}",
        f"# Ultrasound of the thyroid\n{SHAPES}",
    ],
)
def test_a_passage_that_only_shares_words_is_not_cited(tmp_path, text):
    (tmp_path / "notes.md").write_text(text)
    assert cited(tmp_path, "Shape", "oval", "round", "irregular") == ()


def test_numbered_categories_and_yes_no_features_need_a_document_on_the_subject(tmp_path):
    text = "BI-RADS runs from 2 through 3 to 4a. A halo is a bright band around a mass."
    (tmp_path / "notes.txt").write_text(text)
    assert cited(tmp_path, "BIRADS", "2", "3", "4a") == cited(tmp_path, "Halo", response="yes_no") == ()
    (tmp_path / "notes.txt").write_text(f"Breast ultrasound. {text}")
    assert cited(tmp_path, "BIRADS", "2", "3", "4a")[0].quote == "BI-RADS runs from 2 through 3 to 4a."
    assert cited(tmp_path, "Halo", response="yes_no")[0].quote == "A halo is a bright band around a mass."


def test_real_articles_on_other_diseases_yield_no_citation(data):
    guidelines = Guidelines.open(data / "medquad")
    for field, *options in [("Shape", "oval", "round"), ("Classification", "benign", "malignant"), ("Grade", "1", "2")]:
        spec = spec_of(field, *options)
        assert cite(spec, guidelines) == spec


def test_a_definition_joins_the_open_question_once_and_makes_no_task(tmp_path):
    lines = ["- **TWT**: taller than wide.", "- The resistive index (RI) is measured.", "", "Age is a risk factor."]
    (tmp_path / "terms.md").write_text("\n".join(["# Terms", *lines]))
    guidelines, spec = Guidelines.open(tmp_path), spec_of("Shape", unclear=["TWT", "RI", "Age", "?"])
    once = cite(spec, guidelines)
    assert [query.question.removeprefix("What does it record?") for query in once.questions] == [
        f' A guideline (terms.md, Terms) says: "{lines[0]}"',
        f' A guideline (terms.md, Terms) says: "{lines[1]}"',
        "",
        "",
    ]
    assert cite(once, guidelines) == once
    assert once.tasks == spec.tasks


def test_passages_overlap_and_lose_nothing():
    sentences = [f"Sentence {n:03} has exactly forty-nine characters.." for n in range(100)]
    passages = list(passages_of(Path("a.txt"), [Section("a", " ".join(sentences))]))
    assert all(1100 < len(passage.text) <= 1200 for passage in passages[:-1])
    assert all(one.sentences[-4:] == following.sentences[:4] for one, following in pairwise(passages))
    assert {sentence for passage in passages for sentence in passage.sentences} == set(sentences)


def test_a_file_that_cannot_be_used_is_named_with_its_cause(tmp_path, caplog):
    write_pdf(tmp_path / "scan.pdf", "")
    write_pdf(tmp_path / "locked.pdf", SHAPES, password="secret")
    (tmp_path / "cut.pdf").write_bytes((tmp_path / "scan.pdf").read_bytes()[:200])
    (tmp_path / "atlas.docx").write_text(SHAPES)
    causes = {"scan.pdf": "OCR", "locked.pdf": "password", "cut.pdf": "damaged", "atlas.docx": ".pdf", "no": "exist"}
    for name, cause in (causes | {"": "no text"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            Guidelines.open(tmp_path / name)
    assert "cut.pdf, locked.pdf, scan.pdf" in caplog.text
