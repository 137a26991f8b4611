"""How long a large run's page takes to write, open and filter: `python benchmarks/page.py FOLDER`.

The run has 10,000 generated images. The larger page repeats its scored rows ten times, which the budget treats as
100,000 cases. A folder that already holds the run is used again.
"""

import json
import resource
import sys
from pathlib import Path
from shutil import which
from time import perf_counter, process_time

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import overread
from overread.reports.page import report_page
from overread.reports.stored import StoredRun

CASES = 10_000
FILTER = """() => {
  const [start, field] = [performance.now(), document.querySelector("[name=%s]")];
  field.value = "%s";
  field.dispatchEvent(new Event("input", { bubbles: true }));
  document.body.offsetHeight;
  return performance.now() - start;
}"""


def make_run(folder: Path) -> None:
    random, table, answers = np.random.default_rng(0), [], []
    for n in range(CASES):
        coarse = Image.fromarray(random.integers(256, size=(24, 24), dtype=np.uint8))
        coarse.resize((512, 512), Image.Resampling.BILINEAR).save(folder / f"{n}.jpg")
        truth, said = random.choice(["yes", "no"], 2)
        table.append({"id": n, "image": f"{n}.jpg", "question": f"Finding {n}?", "answer": truth, "task": f"t{n % 8}"})
        answers.append({"id": str(n), "answer": f"{'The opacity is unchanged. ' * 10}Answer: {said}"})
    for name, rows in (("table", table), ("answers", answers)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    overread.import_benchmark("qa", folder / "table.jsonl", out=folder / "bench")
    overread.score(folder / "bench", folder / "answers.jsonl", out=folder / "run")


def measure(folder: Path, times: int, *, images: bool) -> None:
    run, path = StoredRun.open(folder / "run"), folder / "page.html"
    run.rows, _ = run.rows * times, run.plan
    start = process_time()
    path.write_text(report_page([run], images=images), encoding="utf-8")
    written, peak = process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        start = perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".case")
        opened = perf_counter() - start
        filtered, searched = (page.evaluate(FILTER % each) for each in (("verdict", "wrong"), ("search", "g 99")))
    print(
        f"{len(run.rows):,} cases, images {images}: {path.stat().st_size / 1e6:.0f} MB, {written:.1f} CPU s, "
        f"peak {peak:.0f} MB, opens in {opened:.1f} s, filter {filtered:.0f} ms, search {searched:.0f} ms",
        flush=True,
    )


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    if not (root / "run").exists():
        root.mkdir(parents=True)
        make_run(root)
    for repeated, with_images in ((1, False), (1, True), (10, True)):
        measure(root, repeated, images=with_images)
