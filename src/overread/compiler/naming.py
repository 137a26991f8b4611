"""Names for the source files that stay the same wherever the data lies, and say nothing of the machine."""

import os
from pathlib import Path

from overread.compiler.sources.layout import Layout
from overread.compiler.specification import Specification


class Names:
    def __init__(self, layout: Layout) -> None:
        table = Path(layout.table)
        roots = {table if table.is_dir() else table.parent, *([Path(layout.images)] if layout.images else [])}
        self._roots = sorted((os.path.join(root, "") for root in roots), key=len, reverse=True)  # noqa: PTH118

    def of(self, path: Path | str) -> str:
        """The path from the folder of the images or of the table, whichever is nearer; else the file's own name."""
        for root in self._roots:
            if f"{path}{os.sep}".startswith(root):
                return Path(str(path)[len(root) :]).as_posix()
        return Path(path).name

    def scrubbed(self, text: str) -> str:
        """A message without those folders."""
        for root in self._roots:
            if root != os.sep:
                text = text.replace(root, "").replace(root.removesuffix(os.sep), "the data's folder")
        return text


def portable(spec: Specification) -> Specification:
    """`spec` with such names for its paths."""
    # The notes decide nothing, and can name the folders in which the data lay when it was planned.
    sources = spec.sources.with_paths(Names(spec.sources).of).model_copy(update={"notes": ()})
    return spec.model_copy(update={"sources": sources})
