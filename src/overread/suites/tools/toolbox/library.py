"""Offline search over a folder's passages."""

import re
from collections.abc import Iterator
from pathlib import Path

from overread.core.documents import Index, read_folder
from overread.errors import InputError
from overread.suites.tools.toolbox.hits import Hit

PASSAGE_WORDS = 60
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


class Library:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError("is not a folder", file=folder, fix="Give --documents a folder of documents to search.")
        sections = (section for sections in read_folder(folder).values() for section in sections)
        self._passages = list(dict.fromkeys(Hit(part.title, text) for part in sections for text in _split(part.text)))
        self._index = Index([(hit.title, hit.snippet) for hit in self._passages], source=folder)

    def search(self, query: str, k: int) -> list[Hit]:
        """The best passages that share a word with `query`. Ties keep the folder's order."""
        return [self._passages[n] for n in self._index.search(query, k)]


def _split(text: str) -> Iterator[str]:
    """Whole sentences, up to `PASSAGE_WORDS` at a time. A longer sentence is cut."""
    passage: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words = sentence.split()
        for start in range(0, len(words), PASSAGE_WORDS):
            piece = words[start : start + PASSAGE_WORDS]
            if len(passage) + len(piece) > PASSAGE_WORDS:
                yield " ".join(passage)
                passage = []
            passage += piece
    if passage:
        yield " ".join(passage)
