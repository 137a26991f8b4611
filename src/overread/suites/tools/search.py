"""The search tool's two backends: a folder of documents offline, and Google through Serper."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from pydantic import BaseModel, Field

from overread.core.documents import Index, read_folder
from overread.core.texts import data_of
from overread.errors import InputError, Unavailable

_MOST_CHARACTERS = 1500
_PASSAGE_WORDS = 60
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
KEY_NAME = "SERPER_API_KEY"
ENDPOINT = "https://google.serper.dev/search"
_SECONDS = 30
_MAX_BYTES = 4 << 20
# Serper reports an account without credits as a bad request.
_ADVICE = {400: "; has the account any credits left?"} | dict.fromkeys((401, 403), f"; check {KEY_NAME}")


@dataclass(frozen=True)
class SearchHit:
    title: str
    snippet: str


def results_text(hits: Sequence[SearchHit]) -> str:
    """The hits in the published form in which an agent gets them."""
    entries = (" ".join(f"{n} - {hit.title}: {hit.snippet}".split()) for n, hit in enumerate(hits, start=1))
    text = "\n\n".join(entries) or str(data_of(__package__, "words.toml")["nothing_found"])
    if len(text) <= _MOST_CHARACTERS:
        return text
    earlier, gap, last = text[:_MOST_CHARACTERS].rpartition("\n\n")
    if earlier and ": " not in last:
        return earlier
    return f"{earlier}{gap}{last.rsplit(maxsplit=1)[0]} ..."


class DocumentLibrary:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError("is not a folder", file=folder, fix="Give --documents a folder of documents to search.")
        sections = (section for sections in read_folder(folder).values() for section in sections)
        self._passages = list(
            dict.fromkeys(SearchHit(part.title, text) for part in sections for text in _passages_of(part.text))
        )
        self._index = Index([(hit.title, hit.snippet) for hit in self._passages], source=folder)

    def search(self, query: str, k: int) -> list[SearchHit]:
        """The best passages that share a word with `query`. Ties keep the folder's order."""
        return [self._passages[n] for n in self._index.search(query, k)]


def _passages_of(text: str) -> Iterator[str]:
    """Passages of whole sentences, with up to `_PASSAGE_WORDS` words each. A longer sentence is cut."""
    passage: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words = sentence.split()
        for start in range(0, len(words), _PASSAGE_WORDS):
            piece = words[start : start + _PASSAGE_WORDS]
            if len(passage) + len(piece) > _PASSAGE_WORDS:
                yield " ".join(passage)
                passage = []
            passage += piece
    if passage:
        yield " ".join(passage)


class _SerperEntry(BaseModel):
    title: str = ""
    answer: str = ""
    snippet: str = ""
    description: str = ""


class _SerperPage(BaseModel):
    answer_box: _SerperEntry | None = Field(default=None, alias="answerBox")
    knowledge_graph: _SerperEntry | None = Field(default=None, alias="knowledgeGraph")
    organic: list[_SerperEntry]


def serper_key() -> str:
    return os.environ.get(KEY_NAME, "").strip()


def search_web(query: str, k: int) -> list[SearchHit]:
    request = Request(ENDPOINT, json.dumps({"q": query}).encode(), {"Content-Type": "application/json"})
    request.add_unredirected_header("X-API-KEY", serper_key())
    # An error's own text can hold the key, so only its status or kind is passed on.
    try:
        with urlopen(request, timeout=_SECONDS) as response:
            page = _SerperPage.model_validate_json(response.read(_MAX_BYTES))
    except HTTPError as error:
        error.close()
        advice = _ADVICE.get(error.code, "")
        raise Unavailable("tool_search", f"Serper answered with status {error.code}{advice}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise Unavailable("tool_search", f"Serper gave no usable answer ({type(error).__name__})") from None
    entries = filter(None, [page.answer_box, page.knowledge_graph, *page.organic])
    hits = [SearchHit(entry.title, entry.answer or entry.snippet or entry.description) for entry in entries]
    return [hit for hit in hits if hit.snippet][:k]
