"""What a person enters for a question is what the scorer reads."""

import pytest
from PIL import Image

import overread
from tests.support.benchmarks import cases_of, qa_benchmark, write_lines
from tests.support.reading import reading


def test_each_option_is_read_as_itself_whatever_its_text(tmp_path):
    # Blood groups, whose texts are other options' letters; and texts that read like a marker or a refusal.
    options = ["O", "A", "B", "AB", "Answer: A", "I cannot tell"]
    rows = [{"options": options, "answer": "ABCDEF"[n]} for n in (3, 4, 5)] + [{"answer": "no"}]
    rows += [{"options": options, "answer": "O"}, {"answer": "left kidney"}]
    chosen = ["A", "Answer: A", "I cannot tell", "No", "O", "Left kidney"]
    with reading(qa_benchmark(tmp_path, rows), tmp_path / "run") as reader:
        while reader.case:
            [question] = reader.case["form"]["questions"]
            label = chosen[int(question["text"][-2])]
            reader.answer({option["label"]: option["value"] for option in question["options"]}.get(label, label))
    read = [row["answer"] for _, row in sorted(cases_of(tmp_path / "run").items())]
    assert read == ["B. A", "E. Answer: A", "F. I cannot tell", "no", "A. O", "Left kidney"]
    assert reader.results.metrics["accuracy"].value == pytest.approx(5 / 6)


@pytest.fixture(scope="module")
def box_benchmark(tmp_path_factory):
    """One picture of 200 by 50 pixels, each twice as high as it is wide."""
    folder = tmp_path_factory.mktemp("box")
    Image.linear_gradient("L").resize((200, 50)).save(folder / "a.png", dpi=(200, 100))
    row = {"id": "a", "image": "a.png", "question": "Where is it?", "type": "box", "answer": "[20, 10, 100, 40]"}
    overread.import_benchmark("qa", write_lines(folder / "table.jsonl", [row]), out=folder / "bench")
    return folder / "bench"


@pytest.mark.parametrize(
    ("convention", "order"), [("pixels", "yxyx"), ("resized", "xyxy"), ("unit", "yxyx"), ("thousand", "xyxy")]
)
def test_a_box_lands_where_it_was_drawn_on_a_shrunk_and_stretched_picture(box_benchmark, tmp_path, convention, order):
    options = {"box_convention": convention, "box_order": order, "image_size": 64}
    with reading(box_benchmark, tmp_path / "run", options=options) as reader:
        assert [(frame["width"], frame["height"]) for frame in reader.case["frames"]] == [(64, 32)]
        reader.answer(box=[0.1, 0.2, 0.4, 0.8])
    assert cases_of(tmp_path / "run")["a"]["answer"] == "[20, 10, 80, 40]"
    assert reader.results.metrics["iou"].value == pytest.approx(60 / 80)
