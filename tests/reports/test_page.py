import shutil

import pytest
from playwright.sync_api import expect

import overread
from overread import InputError, Pace
from overread.core.writer import writing
from overread.datasets.synthetic import DEMOS
from overread.reports import cases
from tests.support.benchmarks import number_of, qa_benchmark, score_answers, write_lines, yes_no_benchmark
from tests.support.server import Fails
from tests.support.studies import IN_LARGE, at, one_study

MARKUP = "</script><img src=x onerror=alert(1)><b>{{ 7 * 7 }}</b><!--"


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2


def names(page):
    return sorted(page.locator(".case .name").all_inner_texts())


def test_a_score_is_drawn_between_its_floor_and_ceiling(tmp_path, open_page):
    score_answers(yes_no_benchmark(tmp_path, 8), ["yes", "no"] * 3 + ["no", "yes"])
    page = open_page(tmp_path / "run/report.html")
    row = page.locator('.overall [data-metric="accuracy"]')
    assert [row.locator(cell).inner_text() for cell in (".value b", ".floor-value", ".ceiling-value")] == [
        "0.750",
        "0.500",
        "1.000",
    ]
    floor, dot, ceiling = (centre(row.locator(f".bar .{part}")) for part in ("floor", "dot", "ceiling"))
    assert (dot - floor) / (ceiling - floor) == pytest.approx(0.5, abs=0.02)
    assert page.locator(".unmeasured").inner_text() == "Not judged: Judged accuracy."
    assert (
        page.locator(".finding")
        .inner_text()
        .endswith("not distinct from guessing without the image (the floor), which earns 0.500.")
    )
    assert "may show patients" in page.locator("header").inner_text()


def test_a_case_shows_its_image_question_reply_verdict_and_boxes(tmp_path, open_page):
    score_answers(qa_benchmark(tmp_path, [{"type": "box", "answer": [16, 12, 48, 24]}]), ["Here: [0, 0, 16, 48]"])
    case = open_page(tmp_path / "run/report.html").locator(".case")
    assert all(
        text in case.inner_text() for text in ("Question 0?", "Here: [0, 0, 16, 48]", "✗ wrong", "[16, 12, 48, 24]")
    )
    assert case.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 64
    image, box = case.locator("img").bounding_box(), case.locator("polygon.reference")
    assert centre(box) == pytest.approx(image["x"] + image["width"] / 2, abs=2)
    assert box.get_attribute("points") == "0.25,0.25 0.75,0.25 0.75,0.5 0.25,0.5"


def test_markup_from_users_and_models_stays_text_and_survives_a_link(tmp_path, open_page):
    odd = MARKUP + " 50% & a+b=c#?é"
    rows = [{"question": MARKUP, "answer": MARKUP, "task": odd, "site": odd}, {"answer": "yes", "site": "B"}]
    answers = write_lines(tmp_path / "a.jsonl", [{"id": f"q{n}", "answer": MARKUP} for n in range(2)])
    overread.score(qa_benchmark(tmp_path, rows), answers, out=tmp_path / "run", name=MARKUP)
    page = open_page(overread.report(tmp_path / "run", out=tmp_path / "page.html", by=["site"]))
    assert page.locator("img").count() == 2 and page.locator(".task th").first.inner_text() == odd
    assert page.locator(".case dd").first.inner_text() == MARKUP and MARKUP in page.locator("h1").inner_text()
    for link, chip in ((".scores a[href*='task=%3C']", "Task"), ("a[href*='by.site=%3C']", "site")):
        page.locator(link).first.click()
        expect(page.locator(".chips button")).to_have_text([f"{chip}: {odd} ✕"])
        assert names(page) == ["q0"]


@pytest.mark.parametrize("suite", [name for name in DEMOS if name != "qa"])
def test_each_suites_page_keeps_markup_as_text_fits_a_phone_and_can_omit_images(tmp_path, open_page, suite):
    def agent(environment):
        environment.call(environment.tools[0].name, **{MARKUP: MARKUP})
        environment.submit(MARKUP)

    demo = DEMOS[suite]
    with writing(tmp_path / "bench") as writer:
        bench = writer.publish(demo.generate(writer)).root
    options = {**demo.options, **({"sandbox": "none"} if demo.runs_code else {})}
    overread.run(bench, out=tmp_path / "run", agent=agent, options=options, limit=2)
    page = open_page(tmp_path / "run/report.html")
    page.set_viewport_size({"width": 375, "height": 700})
    for key in ("j", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert f'"{MARKUP}": "{MARKUP}"' in page.locator(".case:focus").inner_text()
    assert page.locator("img:not([src^='data:image/jpeg'])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    bare = overread.report(tmp_path / "run", out=tmp_path / "bare.html", images=False)
    assert "base64," not in bare.read_text() and "no images" in open_page(bare).locator("header").inner_text()
    assert page.locator(".cases .case").count() == 2


def test_a_number_opens_its_cases_and_back_undoes_each_filter(tmp_path, open_page):
    score_answers(yes_no_benchmark(tmp_path), ["yes", "yes", "", "no", "no", "yes"])
    page = open_page(tmp_path / "run/report.html")
    shown = page.locator(".case .name")
    page.click(".outcomes >> text=wrong")
    expect(shown).to_have_count(3)
    assert names(page) == ["q1", "q4", "q5"]
    page.click("text=sensitivity and specificity")
    page.click("a[href$='expected=no&answer=yes']")
    expect(shown).to_have_count(2)
    assert names(page) == ["q1", "q5"]
    page.click(".chips >> text=True class: no")
    assert names(page) == ["q0", "q1", "q5"]
    page.reload()
    assert names(page) == ["q0", "q1", "q5"]
    for count in (2, 3, 6):
        page.go_back()
        expect(shown).to_have_count(count)
    page.evaluate("location.hash = '#run-1?expected=yes&answer='")
    expect(shown).to_have_text(["q2"])


def test_a_full_page_keeps_failures_and_counts_what_it_leaves_out(tmp_path, open_page, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CASES", 7)
    monkeypatch.setattr(cases, "MOST_PICTURES", 2)
    score_answers(qa_benchmark(tmp_path, [{"answer": "yes"}] * 12), ["yes"] * 7 + ["no"] * 5)
    page = open_page(tmp_path / "run/report.html")
    assert "5 of the 12 cases and 5 images" in page.locator(".left-out").inner_text()
    assert page.locator(".case:has(img) .verdict").all_inner_texts() == ["✗ wrong"] * 2
    assert page.locator(".case", has_text="✗ wrong").count() == 5
    page.select_option("[name=verdict]", "correct")
    assert page.locator("form output").inner_text() == "showing 2 of 2; 5 more match, but are only in cases.csv"


def test_dark_follows_the_system_or_the_button_and_paper_stays_light(tmp_path, open_page):
    score_answers(yes_no_benchmark(tmp_path, 2), ["yes", "no"])
    page = open_page(tmp_path / "run/report.html")
    body, white = page.locator("body"), "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", white)
    page.click("#theme")
    expect(body).to_have_css("background-color", white)
    page.click("#theme")
    page.emulate_media(media="print")
    expect(body).to_have_css("background-color", white)


def test_cases_are_paged_and_filtered_and_gaps_are_marked(tmp_path, server, open_page):
    server.script = lambda request: Fails(503) if number_of(request.text) == 7 else "yes"
    overread.run(yes_no_benchmark(tmp_path, 30), out=tmp_path / "run", model=server.model(), pace=Pace(retries=0))
    page = open_page(tmp_path / "run/report.html")
    assert "incomplete: 0.500 with its 1 unscored as zero" in page.locator(".overall").inner_text()
    assert page.locator(".case").count() == 25
    page.locator(".case").last.focus()
    page.keyboard.press("j")
    assert page.locator(".case").nth(25).evaluate("card => card === document.activeElement")
    assert page.locator(".case").count() == 30 and page.locator(".more").is_hidden()
    page.select_option("[name=verdict]", "unscored")
    assert page.locator(".case .name").all_inner_texts() == ["q7"]
    page.select_option("[name=verdict]", "correct")
    page.fill("[name=search]", "question 12")
    assert page.locator(".case .name").all_inner_texts() == ["q12"]


def test_one_page_holds_several_runs_and_labels_controls(tmp_path, open_page):
    bench = yes_no_benchmark(tmp_path)
    for agent in ("oracle", "blind"):
        overread.run(bench, out=tmp_path / agent, agent=agent)
    page = open_page(overread.report([tmp_path / "oracle", tmp_path / "blind"], out=tmp_path / "both.html"))
    assert page.locator('.overall [data-metric="accuracy"] .value b').all_inner_texts() == ["1.000", "0.500"]
    assert page.locator(".run .labels").all_inner_texts() == ["suite qa\ncontrol agent"] * 2
    assert page.locator(".leaderboard").bounding_box()["y"] < page.locator("#run-1").bounding_box()["y"]
    page.locator(".leaderboard a[href='#run-2']").first.click()
    expect(page.locator("#run-2 .case")).to_have_count(6)
    assert page.locator("#run-1 .case").count() == 0


def test_runs_of_one_agent_are_told_apart_and_claim_no_certainty(tmp_path, open_page):
    bench = yes_no_benchmark(tmp_path)
    for limit in (2, 4):
        overread.run(bench, out=tmp_path / str(limit), agent="oracle", limit=limit)
    page = open_page(overread.report([tmp_path / "2", tmp_path / "4"], out=tmp_path / "both.html"))
    assert page.locator(".labels .label", has_text="limit").all_inner_texts() == ["limit 2", "limit 4"]
    assert page.locator('.overall [data-metric="accuracy"] .value small').last.inner_text().endswith("to 1.000")


def test_a_report_replaces_only_a_report(tmp_path):
    overread.run(yes_no_benchmark(tmp_path), out=tmp_path / "run", agent="blind")
    assert overread.report(tmp_path / "run", out=tmp_path / "run/report.html").exists()
    with pytest.raises(InputError, match="is not an Overread report"):
        overread.report(tmp_path / "run", out=tmp_path / "table.jsonl")


def test_an_episode_is_stepped_through_with_its_evidence_drawn(tmp_path, open_page):
    def agent(environment):
        environment.call("view", plane=environment.brief and MARKUP)
        environment.call("jump", point_ras_mm=IN_LARGE)
        environment.call("scroll", position_mm=0)
        environment.submit("tumour", evidence=at(IN_LARGE))

    overread.run(one_study(tmp_path), out=tmp_path / "run", agent=agent)
    page = open_page(tmp_path / "run/report.html")
    page.click(".steps summary")
    stage = page.locator(".stage")
    image, lesion = stage.locator("img").bounding_box(), stage.locator("polygon.reference")
    assert (
        "jump" in stage.locator(".action").inner_text()
        and page.locator(".controls output").inner_text() == "step 3 of 4"
    )
    # R 20 and R 21, on a frame that runs from R 40 to -40.
    assert (centre(lesion) - image["x"]) / image["width"] == pytest.approx(20 / 80, abs=0.005)
    assert (centre(stage.locator("path.answer")) - image["x"]) / image["width"] == pytest.approx(19 / 80, abs=0.005)
    page.click("button:has-text('Next')")
    assert "S=0.0" in stage.inner_text() and stage.locator("svg *").count() == 0
    page.locator(".controls input").press("Home")
    page.locator(".controls input").press("ArrowRight")
    assert MARKUP in stage.inner_text() and "Error: plane" in stage.inner_text()
    shutil.rmtree(tmp_path / "run/frames")
    page = open_page(overread.report(tmp_path / "run", out=tmp_path / "frameless.html"))
    page.click(".steps summary")
    expect(page.locator(".stage .absent")).to_contain_text("is not stored with the run")
