"""The reader's place on the report page: links to cases, a reload, Back, and what stays in view."""

import pytest
from playwright.sync_api import expect

import overread
from tests.support.benchmarks import qa_benchmark, score_answers

# The name of the case that lies just under the list's heading.
TOP_CASE = """() => {
  const heading = document.querySelector('.browser[open] > summary').getBoundingClientRect();
  const card = document.elementFromPoint(innerWidth / 2, heading.bottom + 30).closest('.case');
  return card.querySelector('.name').textContent;
}"""
OPTIONS = [f"option {n}" for n in range(14)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two runs. In the second, q0 and q1 are right, q2 is empty and q3 to q59 are wrong."""
    folder = tmp_path_factory.mktemp("place")
    rows = [{"answer": "yes", "task": "finding_attribute.shape"}] * 59
    bench = qa_benchmark(folder, [*rows, {"answer": OPTIONS[0], "options": OPTIONS, "task": "diagnosis"}])
    score_answers(bench, ["yes"] * 59 + ["A"], name="first")
    score_answers(bench, ["yes", "yes", ""] + ["no"] * 56 + ["B"], name="second")
    return overread.report([folder / "first", folder / "second"], out=folder / "both.html")


def test_a_reload_and_back_return_to_the_same_case_of_the_same_filter_and_run(report, open_page):
    page = open_page(report)
    page.click("#run-2 .outcomes >> text=wrong")
    page.click("#run-2 .more")
    fortieth = page.locator("#run-2 .case").nth(39)
    name = fortieth.locator(".name").inner_text()
    fortieth.evaluate("card => scrollBy(0, card.getBoundingClientRect().top - 20)")

    def leave_and_return():
        page.goto((report.parent / "first/report.html").as_uri())
        page.go_back()

    def follow_a_link_and_return():
        page.locator("#run-1 .outcomes a").dispatch_event("click")
        expect(page.locator("#run-1 .case")).to_have_count(25)
        page.go_back()
        expect(page.locator("#run-1 .browser")).not_to_have_attribute("open", "")

    def reload_without_storage():
        page.evaluate("() => { sessionStorage.clear(); Storage.prototype.setItem = () => { throw Error(); }; }")
        page.reload()

    for leave in (page.reload, leave_and_return, follow_a_link_and_return, reload_without_storage):
        leave()
        assert page.evaluate(TOP_CASE) == name
        assert page.locator("#run-2 form output").inner_text() == "showing 50 of 57"
    heading = page.locator("#run-2 .browser > summary")
    assert "second" in heading.inner_text() and heading.bounding_box()["y"] == 0


def test_a_link_opens_a_case_that_is_not_drawn_or_is_filtered_out(report, open_page):
    page = open_page(report)
    page.click("#run-2 .outcomes >> text=wrong")
    page.click("#run-2 .more")
    name = page.locator("#run-2 .case .name").nth(45)
    address, wanted = name.get_attribute("href"), name.inner_text()
    for link, filters in ((address, 1), (address.replace("wrong", "correct"), 0), (f"#run-2?case={wanted}", 0)):
        page.goto("about:blank")
        page.goto(report.as_uri() + link)
        assert page.evaluate(TOP_CASE) == page.locator(".case:focus .name").inner_text() == wanted
        assert page.locator("#run-2 .chips button").count() == filters
    page.evaluate("location.hash = '#run-2?case=nobody'")
    expect(page.locator("#run-2 .lost")).to_be_visible()


def test_failures_share_a_filter_and_a_case_shows_every_option_and_enlarges(report, open_page):
    page = open_page(report)
    page.click("#run-2 .outcomes >> text=all 58 failures")
    assert page.locator("#run-2 form output").inner_text() == "showing 25 of 58"
    page.select_option("#run-2 [name=task]", label="Diagnosis (1)")
    question = page.locator("#run-2 .question")
    assert OPTIONS[-1] in question.inner_text() and question.evaluate("q => q.scrollHeight <= q.clientHeight")
    picture = page.locator("#run-2 .enlarge")
    picture.press("Enter")
    assert page.locator("dialog img").bounding_box()["width"] > 2 * picture.bounding_box()["width"]
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    expect(picture).to_be_focused()


def test_the_page_has_contents_and_speaks_plainly_first(report, open_page):
    page = open_page(report)
    page.locator("nav.toc a", has_text="second").click(timeout=3000)
    assert page.locator("#run-2").bounding_box()["y"] == pytest.approx(0, abs=1)
    page.evaluate("document.querySelectorAll('details').forEach(fold => { fold.open = true; })")
    text = page.locator("body").inner_text().casefold()
    assert text.index("guessing without the image") < min(text.index("floor"), text.index("blind"))
    assert text.index("a perfect reader") < min(text.index("ceiling"), text.index("oracle"))
    assert "finding appearance: shape" in text
    assert "finding_attribute" not in " ".join(page.locator(".run").all_inner_texts())


def test_the_theme_is_remembered_on_other_pages_and_works_without_storage(report, open_page):
    page, white = open_page(report), "rgb(255, 255, 255)"
    page.click("#theme")
    expect(open_page(report.parent / "first/report.html").locator("body")).not_to_have_css("background-color", white)
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked'); } })")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", white)
    page.click("#theme")
    expect(page.locator("body")).not_to_have_css("background-color", white)
