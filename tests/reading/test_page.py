"""The reading page in a browser: its shell, and the viewer of pictures."""

import pytest

import overread
from tests.support.benchmarks import cases_of, episodes_of, qa_benchmark, write_lines
from tests.support.page import control, drag, press, pressed, ready, tabs
from tests.support.reading import reading
from tests.support.studies import findings_slides

HOSTILE = '<img src="x" onerror="alert(1)"><script>alert(2)</script> & "quoted"?'
# From BrEaST: the pictures' sizes, and the bounds of their tumour masks. Its first four cases are benign.
SIZES = {"case002": (761, 572), "case004": (485, 537)}
TUMOURS = {"case002": [308, 199, 447, 300], "case004": [262, 146, 314, 197]}

# Presses 1, Shift+1 and Enter over and over, from now until the next case has been on screen for 12 rounds.
KEEP_PRESSING = """() => new Promise((done) => {
  const heading = document.getElementById("progress"), first = heading.textContent;
  const keys = [{key: "1", code: "Digit1"}, {key: "!", code: "Digit1", shiftKey: true}, {key: "Enter"}];
  let rounds = 0;
  const timer = setInterval(() => {
    for (const key of keys) document.body.dispatchEvent(new KeyboardEvent("keydown", {...key, bubbles: true}));
    if (heading.textContent !== first && ++rounds === 12) done(clearInterval(timer));
  }, 60);
})"""

# Hides the page, which reports its time so far, and gives the seconds of the report after that.
SECONDS_WHILE_HIDDEN = """async () => {
  const send = window.fetch;
  const report = () => new Promise((done) => {
    window.fetch = (address, request) => (done(JSON.parse(request.body).seconds), send(address, request));
    document.dispatchEvent(new Event("visibilitychange"));
  });
  Object.defineProperty(document, "hidden", {value: true, configurable: true});
  await report();
  await new Promise((later) => setTimeout(later, 50));
  const seconds = await report();
  delete document.hidden;
  window.fetch = send;
  return seconds;
}"""


def from_centre(page, size, x, y):
    """How far a pixel of a picture that fits its viewport is from the viewport's centre, and where that centre is."""
    area = page.locator(".viewport").bounding_box()
    scale = min(area["width"] / size[0], area["height"] / size[1])
    centre = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    return ((x - size[0] / 2) * scale, (y - size[1] / 2) * scale), centre


def on_screen(page, size, x, y):
    (dx, dy), centre = from_centre(page, size, x, y)
    return centre[0] + dx, centre[1] + dy


def choose_by_mouse(page):
    control(page, "benign").click()
    control(page, "Certain").click()
    page.locator("#submit").dblclick()


def choose_by_keyboard(page):
    press(page, "2", "Shift+Digit2", "Enter")


def draw_by_mouse(page):
    drag(page, *(on_screen(page, SIZES["case002"], *corner) for corner in ((447, 280), (308, 199))))
    press(page, "r")
    drag(page, *(on_screen(page, SIZES["case002"], *end) for end in ((100, 100), (400, 500))))
    assert float(page.locator("#status").inner_text().split()[3]) == pytest.approx(500, abs=2)
    control(page, "Sure").click()
    page.locator("#submit").click()


def draw_by_keyboard(page):
    crosshair = [0, 0]
    for corner in ((262, 146), (314, 197)):
        target = [round(offset / 10) for offset in from_centre(page, SIZES["case004"], *corner)[0]]
        for axis, arrows in enumerate((("Left", "Right"), ("Up", "Down"))):
            steps = target[axis] - crosshair[axis]
            press(page, *[f"Shift+Arrow{arrows[steps > 0]}"] * abs(steps))
        crosshair = target
        press(page, "Space")
    press(page, "Shift+Digit3", "Enter")


def test_breast_items_are_read_by_mouse_and_by_keyboard_alone(browser, data, tmp_path):
    images = data / "breast-lesions-usg" / "BrEaST-Lesions_USG-images_and_masks"
    readers = [choose_by_mouse, draw_by_mouse, choose_by_keyboard, draw_by_keyboard]
    rows = [{"id": f"case00{n}", "image": f"case00{n}.png", "question": f"Lesion {n}?"} for n in (1, 2, 3, 4)]
    for row in rows:
        box = TUMOURS.get(row["id"])
        row |= {"type": "box", "answer": str(box)} if box else {"options": ["benign", "malignant"], "answer": "benign"}
    table = write_lines(tmp_path / "table.jsonl", rows)
    overread.import_benchmark("qa", table, out=tmp_path / "bench", images=images)
    with reading(tmp_path / "bench", tmp_path / "run") as reader, tabs(browser, reader.url) as open_tab:
        page = open_tab()
        for number in (1, 2, 3, 4):
            ready(page, f"Case {number} of 4")
            assert pressed(page) == []
            readers[int(page.locator(".question").inner_text()[-2]) - 1](page)
        page.get_by_text("You have finished").wait_for()
    cases = [row for _, row in sorted(cases_of(tmp_path / "run").items())]
    assert [row["confidence"] for row in cases] == ["5", "4", "2", "3"]
    assert [cases[0]["answer"], cases[2]["answer"]] == ["A. benign", "B. malignant"]
    # The mouse's box has 81 of the tumour's 101 rows. The crosshair moves by 10 screen pixels, or 9 of the picture.
    assert float(cases[1]["iou"]) == pytest.approx(81 / 101, abs=0.02)
    assert list(map(float, cases[3]["answer"].strip("[]").split(","))) == pytest.approx(TUMOURS["case004"], abs=4.5)
    assert reader.results.metrics["accuracy"].value == 3 / 4


def test_nothing_is_lost_and_no_unseen_case_is_answered(browser, tmp_path):
    bench = qa_benchmark(tmp_path, [{"question": HOSTILE, "options": ["<b>one</b>", "two"], "answer": "two"}] * 2)
    first = reading(bench, tmp_path / "run")
    reader = first.__enter__()
    with tabs(browser, reader.url, may_lose_server=True) as open_tab:
        try:
            page = open_tab()
            ready(page, "Case 1 of 2")
            assert page.locator(".question").inner_text() == HOSTILE
            press(page, "1", "+", "i")
            drag(page, (300, 300), (250, 320), button="right")
            page.get_by_text("W 205 L 138 inverted").wait_for()
            view = page.locator(".corner").all_inner_texts()
            page.reload()
            ready(page, "Case 1 of 2")
            assert (pressed(page), page.locator(".corner").all_inner_texts()) == (["<b>one</b>"], view)

            second = open_tab()
            page.get_by_text("this one is out of date").wait_for()
            ready(second, "Case 1 of 2")
            assert pressed(second) == ["<b>one</b>"]
        finally:
            first.__exit__(None, None, None)
        press(second, "2", "Shift+Digit4")
        second.get_by_text("The server cannot be reached").wait_for()
        with reading(bench, tmp_path / "run", port=reader.port) as reader:
            second.locator("#banner").wait_for(state="hidden")
            entries = reader.state()["case"]["entries"]
            assert (entries["answers"], entries["confidence"]) == ({"answer": "B"}, 4)

            second.evaluate(KEEP_PRESSING)
            ready(second, "Case 2 of 2")
            assert (pressed(second), reader.state()["done"]) == ([], 1)

            # Another browser answers the case, so this tab's entries belong to no open case.
            reader.answer("B")
            press(second, "1")
            second.get_by_text("You have finished").wait_for()
    assert sorted(episode["submission"]["answer"] for episode in episodes_of(tmp_path / "run")) == ["A", "B"]


def test_a_digit_chooses_the_option_with_that_number(browser, tmp_path):
    bench = qa_benchmark(tmp_path, [{"options": ["5", "4a", "4b", "3", "None"], "answer": "4b"}])
    with reading(bench, tmp_path / "run") as reader, tabs(browser, reader.url) as open_tab:
        page = open_tab()
        ready(page, "Case 1 of 1")
        for key, label in (("5", "5"), ("1", "5"), ("4", "4a"), ("4", "4b"), ("9", "None")):
            press(page, key)
            assert pressed(page) == [label]


def test_typed_text_triggers_no_shortcut_and_hidden_time_is_not_counted(browser, tmp_path):
    bench, typed = qa_benchmark(tmp_path, [{"answer": "2 cysts"}]), "2 cysts?"
    options = {"setting": "no-image"}
    with reading(bench, tmp_path / "run", options=options) as reader, tabs(browser, reader.url) as open_tab:
        page = open_tab()
        ready(page, "without an image")
        press(page, "Enter")
        page.keyboard.type(typed)
        press(page, "Enter", "Enter")
        assert page.locator("#message").inner_text() == "Choose how confident you are."
        assert page.evaluate(SECONDS_WHILE_HIDDEN) == 0
        press(page, "Shift+Digit1", "Enter")
        page.get_by_text("You have finished").wait_for()
    assert episodes_of(tmp_path / "run")[0]["submission"] == {"answer": typed}


def test_an_answer_that_its_marks_contradict_is_questioned_once(browser, tmp_path):
    with reading(findings_slides(tmp_path), tmp_path / "run") as reader, tabs(browser, reader.url) as open_tab:
        page = open_tab()
        ready(page, "Case 1 of 2")
        press(page, "2", "Shift+Digit3")
        page.locator("#submit").evaluate("(submit) => [submit.click(), submit.click()]")
        assert page.locator("#message").inner_text() == "You answered “tumour”, but have set no mark."
        page.locator(".viewport").first.click()
        page.get_by_label("Diameter of mark 1").fill("1,250")
        press(page, "Escape", "Enter")
        assert "needs a number" in page.locator("#message").inner_text()
        page.get_by_label("Diameter of mark 1").fill("1,25")
        press(page, "Escape", "Delete", "u", "1", "Enter")
        assert page.locator("#message").inner_text() == "You answered “normal”, but have set a mark."
        page.wait_for_timeout(750)
        press(page, "Enter")
        page.get_by_text("Case 2 of 2").wait_for()
    [finding] = episodes_of(tmp_path / "run")[0]["submission"]["findings"]
    assert finding["diameter_mm"] == 1.25
