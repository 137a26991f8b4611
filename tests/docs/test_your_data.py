import json
import os
import re
import subprocess
from pathlib import Path

from tests.support.benchmarks import references_of
from tests.support.server import MODEL

PAGE = (Path(__file__).parents[2] / "docs/your-data.md").read_text(encoding="utf-8")
# The shell runs each block and expands each command's words. This process runs the command, to save its start-up.
RECORDER = """set -eu; overread() { printf '%s\\0' "$@" >&2; echo >&2; }\n"""


def follow(heading, cli, **variables):
    """Run the shell blocks of one section, and return all that they print."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    printed = ""
    for block in re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S):
        environment = {"PATH": os.environ["PATH"], "MODEL": MODEL, **variables}
        shell = subprocess.run(["sh", "-c", RECORDER + block], env=environment, capture_output=True, text=True)
        assert shell.returncode == 0, shell.stderr
        printed += shell.stdout
        for line in shell.stderr.splitlines():
            done = cli(*line.split("\0")[:-1])
            assert done.exit_code == 0, f"{line!r}\n{done.output}"
            printed += done.stdout
    return printed


def results_of(run):
    return json.loads(Path(run, "results.json").read_text())


def test_images_and_a_table_become_a_report(cli, data, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOPBACK_BASE_URL", server.url)
    server.script = lambda request: "A"
    source = data / "breast-lesions-usg"
    table, images = next(source.glob("*.xlsx")), source / "BrEaST-Lesions_USG-images_and_masks"
    printed = follow("Images and a table", cli, TABLE=table, IMAGES=images)
    assert "answer_field: BIRADS" in printed and "values:" in printed and "templates:" in printed
    assert results_of("runs/model")["episodes"]["finished"] == 12
    assert len(server.requests) >= 12 and all(request.images for request in server.requests)
    assert "scripted" in Path("report.html").read_text()


def test_dicom_and_contours_become_a_report(cli, data, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOPBACK_BASE_URL", server.url)
    server.script = lambda request: '{"answer": "A"}'
    follow("Whole studies", cli, DICOM=data / "soft-tissue-sarcoma-ibsi")
    assert references_of(Path("studies")).keys() == {"STS_001", "STS_002"}
    results = results_of("runs/studies-model")
    # One answer for both patients is right for one, and it points at nothing.
    assert [results["metrics"][key]["value"] for key in ("task", "strict")] == [0.5, 0]
    assert results["controls"]["oracle"]["strict"] == 1
    assert "scripted" in Path("studies.html").read_text()
