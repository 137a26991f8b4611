"""Compiles exported tables with a real LaTeX. It is no part of the suite: run `make check-latex`."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from overread.reports.leaderboard.latex import as_latex
from tests.support.report_tables import CAPTION, HARD_TABLES


@pytest.mark.parametrize("options", ["10pt", "11pt,a4paper", "12pt", "10pt,twocolumn", "12pt,twocolumn"])
def test_every_table_fits_the_page(tmp_path, options):
    tables = [as_latex(table, CAPTION) for table in HARD_TABLES]
    if folder := os.environ.get("TABLES"):
        tables += [path.read_text("utf-8") for path in sorted(Path(folder).glob("*.tex"))]
    body = "\\clearpage\n".join(tables)
    document = f"\\documentclass[{options}]{{article}}\n\\begin{{document}}\n{body}\\end{{document}}\n"
    (tmp_path / "tables.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
    assert not re.findall(r"^(?:!|Overfull|LaTeX Warning: Float too large).*", done.stdout, re.MULTILINE)
    assert done.returncode == 0
