"""How soon a scroll step shows on the reading page: `python benchmarks/scrolling.py DATA [--steps N]`.

DATA holds soft-tissue-sarcoma-ibsi and ms-lesions. Each study is served by `overread read` in a process of its own, and
read in Chromium at 1920 x 1080. A step is timed from the page's wheel event to the end of the first rendering of the
page that has the new slice. "From input" starts at the event's time stamp, and so adds Chromium's own wait before it
delivers an event. "Spinning" is the wait after the last of 30 quick notches. Run it on an idle machine.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright
from scipy.ndimage import zoom

import overread

# A message that is posted in an animation frame is delivered once that frame has been painted.
STOPWATCH = """() => {
  addEventListener("wheel", (event) => (window.wheeled = [performance.now(), event.timeStamp]), true);
  const count = document.querySelector(".count");
  window.painted = (text) => new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
      if (!count.textContent.startsWith(text)) return;
      watcher.disconnect();
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve(window.wheeled.map((time) => performance.now() - time));
      requestAnimationFrame(() => port2.postMessage(null));
    });
    watcher.observe(count, { childList: true });
  });
}"""


def studies(data: Path, folder: Path) -> dict[str, dict[str, Path]]:
    """The series of each study. The large CT repeats the real one in the plane at its own scale, to keep its noise."""
    patient = data / "soft-tissue-sarcoma-ibsi/STS_001"
    ct, pet = (patient / name / "dicom/image" for name in ("CT", "PET"))
    real = nibabel.load(patient / "CT/nifti/image/image.nii.gz")
    values = zoom(np.asarray(real.dataobj), (1, 1, 300 / real.shape[2]), order=1).astype(np.int16)
    large = np.pad(values, [(0, 512 - side) for side in values.shape[:2]] + [(0, 0)], mode="reflect")
    nibabel.Nifti1Image(large, np.diag([-0.98, -0.98, 1, 1])).to_filename(folder / "large.nii")
    return {
        "CT, 198 x 202 x 59": {"CT": ct},
        "CT, 512 x 512 x 300": {"CT": folder / "large.nii"},
        "PET/CT, fused": {"CT": ct, "PET": pet},
        "MR, oblique, 320 x 320 x 46": {"MR": data / "ms-lesions/longitudinal/patient01/study2_FLAIR.nii.gz"},
    }


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def wheel(page: Page, notches: int, pause_ms: int = 0) -> list[float]:
    """Turn the wheel, and give the milliseconds until the last notch's slice showed: from its event, and from input."""
    wanted = int(page.locator(".count").inner_text().split()[1]) + notches
    page.evaluate("(text) => void (window.waiting = painted(text))", f"slice {wanted} ")
    for _ in range(abs(notches)):
        page.wait_for_timeout(pause_ms)
        page.mouse.wheel(0, 110 if notches > 0 else -110)
    return list(page.evaluate("window.waiting"))


def measure(page: Page, server: psutil.Process, steps: int) -> str:
    page.wait_for_selector("[data-state=ready]", timeout=120_000)
    if page.get_by_label("Fuse", exact=True).is_visible():
        page.keyboard.press("f")
        page.get_by_text("CT with PET").wait_for()
    page.locator(".viewport").hover()
    page.get_by_label("Slice of the main").fill("5")
    page.get_by_text("slice 5 of").wait_for()
    page.evaluate(STOPWATCH)
    browser = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
    before = [cpu_seconds(processes) for processes in ([server], browser)]
    times = [wheel(page, -1 if step // 30 % 2 else 1, pause_ms=20 + step % 17) for step in range(steps)]
    served, shown = (
        (cpu_seconds(processes) - start) * 1000 / steps
        for processes, start in zip(([server], browser), before, strict=True)
    )
    page.get_by_label("Slice of the main").fill("2")
    page.get_by_text("slice 2 of").wait_for()
    (median, input_median), (high, input_high) = np.percentile(times, [50, 95], axis=0)
    return (
        f"median {median:.0f} ms, 95th percentile {high:.0f} ms (from input {input_median:.0f} and {input_high:.0f}), "
        f"spinning {wheel(page, 30, pause_ms=16)[0]:.0f} ms; "
        f"CPU per step: server {served:.0f} ms, browser {shown:.0f} ms"
    )


def read(page: Page, series: dict[str, Path], folder: Path, steps: int) -> str:
    folder.mkdir()
    with (folder / "studies.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "patient", "label", *series], ["s", "p", "tumour", *series.values()]])
    overread.import_benchmark("studies", folder / "studies.csv", out=folder / "bench", options=["normal", "tumour"])
    command = [sys.executable, "-m", "overread", "read", "bench", "--reader", "Stopwatch", "--out", "run", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            page.goto(json.loads(server.stdout.readline())["url"])
            finish_practice(page)
            return measure(page, psutil.Process(server.pid), steps)
        finally:
            page.goto("about:blank")
            server.kill()


def finish_practice(page: Page) -> None:
    page.wait_for_selector("[data-state=ready]", timeout=120_000)
    page.evaluate("""async () => {
      const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
      const { ticket, form } = (await (await fetch("api/state", { headers })).json()).case;
      const answers = Object.fromEntries(form.questions.map(({ key, options }) => [key, options[0].value]));
      const body = JSON.stringify({ ticket, entries: { answers }, seconds: 0 });
      await fetch("api/answer", { method: "POST", headers, body });
    }""")
    page.reload()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=120)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=which("chromium"))
        for number, (name, paths) in enumerate(studies(given.data.resolve(), Path(scratch)).items()):
            tab = chromium.new_page(viewport={"width": 1920, "height": 1080})
            print(f"{name}: {read(tab, paths, Path(scratch) / str(number), given.steps)}", flush=True)
            tab.close()
