"""Guidelines cut into overlapping passages of whole sentences."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import wrap

from overread.compiler.specification import Citation
from overread.core.documents import Section, title_of

SIZE, OVERLAP, QUOTE = 1200, 200, 400  # Characters.
# After a stop, at a blank line, and before a list's item, a table's row or a glossary's entry.
_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z\s])|\n\s*\n|\n(?=[ \t]*(?:[-*•] |\||[A-Z][\w -]{0,40}: ))")


@dataclass(frozen=True)
class Passage:
    source: str
    place: str
    heading: str
    sentences: tuple[str, ...]  # As written, but for white space. None is longer than a quote.

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    def quotes(self) -> Iterator[str]:
        """Every run of sentences that is short enough to cite."""
        for start in range(len(self.sentences)):
            for end in range(start + 1, len(self.sentences) + 1):
                if len(quote := " ".join(self.sentences[start:end])) > QUOTE:
                    break
                yield quote

    def citation(self, quote: str) -> Citation:
        return Citation(source=self.source, place=self.place, quote=quote)


def passages_of(file: Path, sections: Sequence[Section]) -> Iterator[Passage]:
    """No passage spans two pages or headings, so that its place is exact."""
    for section in sections:
        heading = "" if section.title == title_of(file) else section.title
        place = f"page {section.page}" if section.page else heading
        for sentences in _chunks(section.text):
            yield Passage(file.as_posix(), place, heading, sentences)


def _chunks(text: str) -> Iterator[tuple[str, ...]]:
    chunk: list[str] = []
    for sentence in _BREAK.split(text):
        for piece in wrap(" ".join(sentence.split()), QUOTE, break_on_hyphens=False):
            if len(" ".join([*chunk, piece])) > SIZE:
                yield tuple(chunk)
                while len(chunk) > 1 and len(" ".join(chunk)) > OVERLAP:
                    del chunk[0]
            chunk.append(piece)
    if chunk:
        yield tuple(chunk)
