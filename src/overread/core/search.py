"""BM25 over titled passages."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from overread.core.documents import SUFFIXES
from overread.errors import InputError

# A title says what a passage is about, while its text also mentions other things.
_TITLE_WEIGHT = 3


class Index:
    def __init__(self, passages: Sequence[tuple[str, str]], *, source: Path) -> None:
        """`passages` are titles with their texts, read from `source`."""
        import bm25s
        from bm25s.stopwords import STOPWORDS_EN

        # bm25s sets its own logger to DEBUG when it is imported.
        logging.getLogger("bm25s").setLevel(logging.WARNING)
        self._common = frozenset(STOPWORDS_EN)
        corpus = [self._terms(title) * _TITLE_WEIGHT + self._terms(text) for title, text in passages]
        if not any(corpus):
            fix = f"Give files that end in {', '.join(SUFFIXES)}."
            raise InputError("holds no text to search", file=source, fix=fix)
        self._index = bm25s.BM25()
        self._index.index(corpus, show_progress=False)

    def search(self, query: str, k: int) -> list[int]:
        """The positions of the best passages that share a word with `query`. Ties keep their order."""
        terms = [term for term in self._terms(query) if term in self._index.vocab_dict]
        if not terms:
            return []
        scores = self._index.get_scores(terms)
        return [int(n) for n in np.argsort(-scores, kind="stable")[: min(k, len(scores))] if scores[n] > 0]

    def _terms(self, text: str) -> list[str]:
        words = (word for word in re.findall(r"\w+", text.casefold()) if word not in self._common)
        # A plural finds its singular. Abbreviations such as ALS keep their last letter.
        return [word.removesuffix("s") if len(word) > 4 else word for word in words]
