import pytest

from overread.metrics.answers import extract_box
from overread.metrics.boxes import to_original_pixels


@pytest.mark.parametrize(
    "reply",
    [
        "[10, 20, 30, 40]",
        "x=10, y=20, width=20, height=20",
        "(10,20,30,40)",
        "10, 20, 30, 40",
        "10 20 30 40.",
        "[10px, 20px, 30px, 40px]",
        '```json\n[\n {"bbox_2d": [\n 10,\n 20,\n 30,\n 40\n], "label": "mass 1"}\n]\n```',
        '{"box_2d": ["10", "20", "30", "40"], "confidence": 0.9}',
        '{"answer": [10, 20, 30, 40]}',
        "<|box_start|>(10,20),(30,40)<|box_end|>",
        "<ref>mass</ref><box>[[10, 20, 30, 40]]</box>",
        "<box>10 20 30 40</box>",
        "{<10><20><30><40>}",
        "[[10, 20], [30, 40]]",
        "From (10, 20) at the top left to (30, 40).",
        "Top left (x1, y1): (10, 20)\nBottom right (x2, y2): (30, 40)",
        "x1=10, y1=20, x2=30, y2=40",
        "- **x_min**: 10\n- **y_min**: 20\n- **x_max**: 30\n- **y_max**: 40",
        '{"left": 10, "top": 20, "right": 30, "bottom": 40}',
        "In the 512 x 512 image, box 1 [x1, y1, x2, y2] = [10, 20, 30, 40].",
        "The image is (512, 512) and the box is (10, 20), (30, 40).",
        "[10, 20, 30, 40], that is [10.0, 20.0, 30.0, 40.0]",
        "A first guess is [1, 2, 3, 4]. Final answer: [10, 20, 30, 40]",
        "<think>[1, 2, 3, 4]</think>[10, 20, 30, 40]",
        r"\boxed{10, 20, 30, 40}",
    ],
)
def test_the_four_numbers_are_read_as_written(reply):
    assert extract_box(reply).value == (10, 20, 30, 40)


def test_signs_and_decimals_are_kept():
    assert extract_box("[-0.1, .25, 5e-1, 1.]").value == (-0.1, 0.25, 0.5, 1.0)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        ("[1, 2, 3, 4] and [5, 6, 7, 8]", "ambiguous"),
        ("[[1, 2, 3, 4], [5, 6, 7, 8]]", "ambiguous"),
        ("(1,2),(3,4),(5,6),(7,8)", "ambiguous"),
        ("x1=1 y1=2 x2=3 y2=4; x1=5 y1=6 x2=7 y2=8", "ambiguous"),
        ("(1,2),(3,4),(5,6)", "unparseable"),
        ("[x1, y1, x2, y2]", "unparseable"),
        ('{"bbox_2d": [10, 20, 30]}', "unparseable"),
        ("[1, 2, 3, 4, 5]", "unparseable"),
        ("[10, 20, 30, 4", "unparseable"),
        ("Its centre and width are [10, 20, 5, 5]", "unparseable"),
        ("For example, [1, 2, 3, 4]", "unparseable"),
        ("[10%, 20%, 30%, 40%]", "unparseable"),
        ("[0, 0, 1e999, 4]", "unparseable"),
        ("I cannot provide coordinates.", "refusal"),
        ("", "empty"),
    ],
)
def test_anything_but_one_box_fails(reply, failure):
    found = extract_box(reply)
    assert (found.value, found.failure) == (None, failure)


@pytest.mark.parametrize("order", ["xyxy", "yxyx"])
@pytest.mark.parametrize("reply", ["ymin=20, xmin=10, ymax=40, xmax=30", "x1=10, x2=30, y1=20, y2=40"])
def test_named_coordinates_land_on_their_axis_in_either_stated_order(reply, order):
    numbers = extract_box(reply, order=order).value
    box = to_original_pixels(numbers, convention="pixels", order=order, original=(99, 99), shown=(99, 99))
    assert box == (10, 20, 30, 40)


def test_without_a_stated_order_named_coordinates_stay_as_written():
    assert extract_box("ymin=20, xmin=10, ymax=40, xmax=30").value == (20, 10, 40, 30)
    assert extract_box("x1=10, x2=30, y1=20, y2=40").failure == "unparseable"
