import csv
import json
import re

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

import overread
from overread import InputError
from tests.support.benchmarks import qa_benchmark, yes_no_benchmark
from tests.support.specifications import SHAPE, planned

MARKUP = "</script><img src=x onerror=alert(1)><b>{{ 7 * 7 }}</b><!--"
HEADER = "item,reference_groundedness,task_query_alignment,unambiguity,evaluation_integrity,comment,review"
PASS = "pass,pass,pass,pass"


def page_data(bench, **arguments):
    page = overread.review(bench, out=bench.parent / "review.html", **arguments).read_text()
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def verdict_file(bench, verdicts, **arguments):
    data = page_data(bench, **arguments)
    lines = [f"{item['name']},{said},,{data['stamp']}" for item, said in zip(data["items"], verdicts, strict=False)]
    (bench.parent / "verdicts.csv").write_text("\n".join([HEADER, *lines]))
    return bench.parent / "verdicts.csv"


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return path


def test_a_review_by_keyboard_survives_a_reload_and_reads_back(tmp_path, open_page, cli):
    bench = yes_no_benchmark(tmp_path, 5)
    page = open_page(overread.review(bench, out=tmp_path / "review.html", sample=4))
    page.keyboard.press("p")
    failed = page.inner_text("#question")
    page.keyboard.type('33c=1+1, "p"\n2')
    page.keyboard.press("Escape")
    page.keyboard.press("p")
    page.check("[name=unambiguity][value=pass]")
    page.keyboard.press("ArrowRight")
    page.reload()
    assert (page.inner_text("#progress"), page.inner_text("#position")) == ("2 of 4 reviewed", "Item 4")
    saved = download(page, tmp_path / "verdicts.csv")
    with saved.open(encoding="utf-8-sig", newline="") as file:
        assert [row["comment"] for row in csv.DictReader(file)] == ["", '\'=1+1, "p"\n2', "", ""]
    result = json.loads(cli("review", bench, "--verdicts", saved, "--json").stdout)
    counts = {key: (rate["passed"], rate["reviewed"], rate["unreviewed"]) for key, rate in result["rates"].items()}
    assert (counts["unambiguity"], counts["all_four"]) == ((2, 3, 1), (1, 2, 2))
    assert [(item["question"], item["criteria"]) for item in result["failed"]] == [(failed, ["unambiguity"])]
    assert re.search(
        r"all four +1/2 +0.500 .* 2 \(0.250 if they fail\)", cli("review", bench, "--verdicts", saved).stdout
    )


def place(page):
    return page.inner_text("#progress"), page.inner_text("#position")


def test_a_double_click_or_a_held_key_passes_one_item(tmp_path, open_page):
    page = open_page(overread.review(yes_no_benchmark(tmp_path), out=tmp_path / "review.html"))
    page.dblclick("#pass")
    assert place(page) == ("1 of 6 reviewed", "Item 2")
    page.focus("#pass")
    for count, key in enumerate(["Enter", " ", "p"], start=2):
        for _ in range(3):
            page.keyboard.down(key)
        page.keyboard.up(key)
        assert place(page) == (f"{count} of 6 reviewed", f"Item {count + 1}")


def test_a_double_tap_on_a_phone_passes_one_item_and_shows_the_next_whole(tmp_path, browser):
    rows = [{"options": list("vwxyz"), "answer": "v", "task": "finding_attribute.shape"}] * 3
    with browser.new_context(viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.clock.install(time=0)
        page.goto(overread.review(qa_benchmark(tmp_path, rows), out=tmp_path / "review.html").as_uri())
        page.clock.pause_at(3600)
        page.locator("nav").evaluate("nav => nav.scrollIntoView()")
        button = page.locator("#pass").bounding_box()
        for _ in range(2):
            page.touchscreen.tap(button["x"] + 9, button["y"] + 9)
        assert place(page) == ("1 of 3 reviewed", "Item 2") and not page.locator(":checked").count()
        assert page.inner_text("#task") == "Finding appearance: shape"
        title, answer, bar = (page.locator(part).bounding_box() for part in ("h2", "#reference", ".buttons"))
        assert title["y"] >= 0 and answer["y"] + answer["height"] <= min(bar["y"], 667)
        page.clock.run_for(600)
        page.tap("#pass")
        assert place(page) == ("2 of 3 reviewed", "Item 3")


def test_one_failed_criterion_reviews_an_item_and_a_reload_keeps_the_place(tmp_path, open_page):
    bench = qa_benchmark(tmp_path, [{"answer": "yes", "image": "0.png"}] * 21, (4, 4))
    page = open_page(overread.review(bench, out=tmp_path / "review.html"))
    page.keyboard.type("p" * 15)
    for key in ["2", "2", "ArrowRight"] * 5 + ["ArrowLeft"] * 2:
        page.keyboard.press(key)
    page.reload()
    assert place(page) == ("20 of 21 reviewed", "Item 19")
    rate = overread.review_results(bench, download(page, tmp_path / "verdicts.csv")).rates["all_four"]
    assert (rate.passed, rate.reviewed) == (15, 20)


def test_an_image_enlarges_and_no_key_judges_the_item_behind_it(tmp_path, open_page):
    page = open_page(overread.review(yes_no_benchmark(tmp_path, 2), out=tmp_path / "review.html"))
    page.click("img")
    assert page.locator("dialog img").bounding_box()["width"] > page.locator("main img").bounding_box()["width"]
    page.keyboard.type("pz")
    expect(page.locator("dialog")).to_have_count(0)
    assert place(page) == ("0 of 2 reviewed", "Item 1")


def test_comments_come_back_as_typed_whatever_the_verdict(tmp_path, open_page, cli):
    typed = ["- too dark", "=1+1", "+ve", "@Ann", "'tis fine", "'-quoted'", "''=x", " -a\n-b", "007"]
    bench = yes_no_benchmark(tmp_path, len(typed))
    page = open_page(overread.review(bench, out=tmp_path / "review.html"))
    for comment, keys in zip(typed, [["1", "1", "ArrowRight"], ["ArrowRight"], *["p"] * 7], strict=True):
        page.fill("textarea", comment)
        for key in ["Escape", *keys]:
            page.keyboard.press(key)
    saved = download(page, tmp_path / "verdicts.csv")
    with saved.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)
    # Excel shows the apostrophes as text, and saves them again.
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "verdicts.xlsx")
    for file in (saved, tmp_path / "verdicts.xlsx"):
        result = overread.review_results(bench, file)
        assert [each.comment for each in result.comments] == typed and result.failed[0].comment == "- too dark"
        assert [each.passed for each in result.comments[:3]] == [False, None, True]
    printed = cli("review", bench, "--verdicts", saved).stdout
    assert 'unreviewed. "=1+1"' in printed and 'passed. "+ve"' in printed and printed.count("- too dark") == 1


@pytest.mark.parametrize(("cell", "comment"), [("'-dark", "-dark"), ("-dark", "-dark"), ("'tis", "'tis")])
def test_a_comment_from_the_first_release_or_typed_in_the_file_is_read(tmp_path, cell, comment):
    bench = yes_no_benchmark(tmp_path, 1)
    file = verdict_file(bench, [PASS])
    file.write_text(file.read_text().replace(",,", f",{cell},"))
    assert overread.review_results(bench, file).comments[0].comment == comment


def test_markup_stays_text(tmp_path, open_page):
    row = {"question": MARKUP, "options": [MARKUP, "b"], "answer": MARKUP, "task": MARKUP + "!", "site": MARKUP}
    page = open_page(overread.review(qa_benchmark(tmp_path, [row]), out=tmp_path / "review.html"))
    assert page.locator("img").count() == 1
    assert all(MARKUP in page.inner_text(part) for part in ("#question", "#task", ".right", "#reference", "#evidence"))


def test_the_reference_box_lies_on_its_pixels(tmp_path, open_page):
    bench = qa_benchmark(tmp_path, [{"type": "box", "answer": [16, 12, 48, 24]}])
    page = open_page(overread.review(bench, out=tmp_path / "review.html"))
    page.locator("img").evaluate("image => image.decode()")
    image, box = (page.locator(part).bounding_box() for part in ("img", "rect"))
    drawn = [box["x"] - image["x"], box["y"] - image["y"], box["width"], box["height"]]
    assert [side * 64 / image["width"] for side in drawn] == pytest.approx([16, 12, 32, 12], abs=0.5)


def test_a_compiled_item_shows_the_cell_that_its_answer_came_from(tmp_path):
    spec = planned(tmp_path, [SHAPE], rows=12)
    overread.lock(spec)
    overread.build(spec, out=tmp_path / "bench")
    [item] = page_data(tmp_path / "bench", sample=1)["items"]
    cell, row = re.fullmatch(r"(\w+)  \(table.csv, \w+ (\d+)\)", dict(item["evidence"])["Shape"]).groups()
    line = (tmp_path / "table.csv").read_text().splitlines()[int(row) - 1].split(",")
    assert item["reference"].endswith(cell) and line[4] == cell and dict(item["evidence"])["Image"].endswith(line[0])


def test_the_sample_follows_the_seed_and_a_larger_one_extends_it(tmp_path):
    bench = yes_no_benchmark(tmp_path, 12)
    small, large, other = (page_data(bench, sample=n, seed=seed)["items"] for n, seed in ((4, 0), (99, 0), (4, 1)))
    assert len({item["name"] for item in large}) == 12 and small == large[:4] != other


def test_the_interval_is_wilsons_and_deleted_rows_are_unreviewed(tmp_path):
    bench = qa_benchmark(
        tmp_path, [{"answer": "yes", "task": "ab"[n % 2], "image": "0.png"} for n in range(31)], (4, 4)
    )
    result = overread.review_results(bench, verdict_file(bench, ["Yes,TRUE,1,Pass"] + ["pass,no,,"] * 28))
    rate = result.rates["all_four"]
    # 1 of 29 is an example in Newcombe's comparison of intervals for a proportion (1998).
    assert (rate.low, rate.high) == pytest.approx((0.0061, 0.1718), abs=1e-4)
    assert (rate.reviewed, rate.unreviewed, rate.unreviewed_as_failed) == (29, 2, 1 / 31)
    assert [task["all_four"].reviewed + task["all_four"].unreviewed for task in result.tasks.values()] == [16, 15]
    assert len(result.failed) == 28


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("pass", "maybe", 1), 'reference_groundedness.*"maybe" is not a verdict'),
        (lambda text: text.replace("item-", "item-0", 1), "not an item of this sample"),
        (lambda text: text + "\n" + text.split("\n")[1], "also in"),
        (lambda text: text.replace("sample 2", "sample 3", 1), "Keep each review in a file"),
        (lambda text: re.sub(r"benchmark \w+", "benchmark " + "0" * 16, text), "verdicts are on benchmark 0000"),
        (lambda text: text.split("\n")[0], "no row"),
    ],
)
def test_spoiled_verdicts_are_refused(tmp_path, spoil, message):
    bench = yes_no_benchmark(tmp_path, 3)
    file = verdict_file(bench, [PASS] * 2, sample=2)
    file.write_text(spoil(file.read_text()))
    with pytest.raises(InputError, match=message):
        overread.review_results(bench, file)


def test_the_page_replaces_no_other_file(tmp_path, cli):
    bench = yes_no_benchmark(tmp_path, 2)
    assert "is not a review page" in cli("review", bench, "--out", tmp_path / "table.jsonl").stderr
    assert cli("review", bench).exit_code == 2
