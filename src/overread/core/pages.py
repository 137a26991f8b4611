"""What all of Overread's HTML pages share: escaping, colours, the theme, a generator tag, and their script's hash."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from overread.core.titles import task_title


@cache
def templates(package: str) -> Environment:
    """The package's `templates` folder. Every value is escaped."""
    found = Environment(
        loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    found.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    found.filters["task_title"] = task_title
    return found


def render_page(package: str, generator: str, *, scripts: Sequence[str], style: str = "", **values: object) -> str:
    """The package's `page.html`, with its `page.css` and the scripts inside it. The page allows no other script."""
    folder = files(package) / "templates"
    shared = files(__package__)
    script = "".join(file.read_text("utf-8") for file in (shared / "shared.js", *(folder / name for name in scripts)))
    sheets = (shared / "colours.css", shared / "shared.css", folder / "page.css")
    values |= {
        "signature": _signature(generator),
        "style": "".join(sheet.read_text("utf-8") for sheet in sheets) + style,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return templates(package).get_template("page.html").render(values)


def is_page(path: Path, generator: str) -> bool:
    """Whether the file may be replaced: it is such a page, or it is empty."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return not start or _signature(generator).encode() in start


def _signature(generator: str) -> str:
    return f'<meta name="generator" content="{generator}">'
