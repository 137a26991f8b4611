"""Cuts a user's guidelines into passages, and retrieves and cites them. They inform wording, never an answer."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from textwrap import wrap

from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.knowledge.words import joined, key, mentioned
from overread.compiler.specification import Citation, Query, Requirement, Specification, Task
from overread.core.documents import Index, Section, read_document, read_folder, title_of
from overread.core.texts import data_of
from overread.errors import InputError

_SIZE, _OVERLAP, QUOTE = 1200, 200, 400  # Characters.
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
            if len(" ".join([*chunk, piece])) > _SIZE:
                yield tuple(chunk)
                while len(chunk) > 1 and len(" ".join(chunk)) > _OVERLAP:
                    del chunk[0]
            chunk.append(piece)
    if chunk:
        yield tuple(chunk)


CITATIONS = 2
_CANDIDATES = 50
_BRACKETED = re.compile(r"\w \(([^()]{1,40})\)")


class Guidelines:
    """A searchable index of overlapping passages."""

    def __init__(self, documents: Mapping[Path, Sequence[Section]], source: Path) -> None:
        self._passages = [passage for file, parts in documents.items() for passage in passages_of(file, parts)]
        self._index = Index([(passage.heading, passage.text) for passage in self._passages], source=source)
        self._named = cache(self._names)

    @classmethod
    def open(cls, path: Path | str) -> "Guidelines":
        """Read a PDF, Markdown, text, HTML or XML file, or a folder of them."""
        path = Path(path).expanduser()
        if not path.exists():
            raise InputError("does not exist", file=path, fix="Give --knowledge a guideline, or a folder of them.")
        return cls(read_folder(path) if path.is_dir() else {Path(path.name): read_document(path)}, path)

    def retrieve(self, task: Task, requirement: Requirement, k: int = 5) -> list[Passage]:
        """The best passages for a task that are not plainly about another modality or organ."""
        query = " ".join([*_topics(task), task.definition.description, *task.items.options])
        found = (self._passages[n] for n in self._index.search(query, _CANDIDATES))
        return list(islice((passage for passage in found if not self._is_foreign(passage, requirement)), k))

    def citations(self, task: Task, requirement: Requirement) -> list[Citation]:
        """Quotes that name what the task asks about, and either list its options or define it."""
        if task.protocol.response in ("box", "text"):
            return []
        subjects = (*filter(None, [requirement.disease]), *_modality_names(requirement.modalities))
        ranked = []
        for passage in self.retrieve(task, requirement, _CANDIDATES):
            if not mentioned(f"{passage.heading}. {passage.text}", _topics(task)):
                continue
            on_subject = bool(self._named(passage.source, subjects))
            scored = [(_support(task, passage, quote, on_subject), -len(quote), quote) for quote in passage.quotes()]
            support, _, quote = max(scored)
            if support:
                ranked.append((support, passage.citation(quote)))
        # Passages overlap, so one place is cited once.
        places: dict[tuple[str, str], Citation] = {}
        for _, citation in sorted(ranked, key=lambda pair: -pair[0]):
            places.setdefault((citation.source, citation.place), citation)
        return list(places.values())[:CITATIONS]

    def explain(self, field_name: str) -> Citation | None:
        """The first sentence that defines a header, or spells it out."""
        for passage in self._passages if key(field_name) else ():
            for sentence in passage.sentences:
                if _defines(passage, sentence, field_name) or key(field_name) in map(key, _BRACKETED.findall(sentence)):
                    return passage.citation(sentence)
        return None

    def _names(self, source: str, phrases: tuple[str, ...]) -> set[str]:
        """Those of the phrases that occur in a document or in its file name."""
        texts = [source, *(f"{one.heading} {one.text}" for one in self._passages if one.source == source)]
        return {phrase for text in texts for phrase in mentioned(text, phrases)}

    def _is_foreign(self, passage: Passage, requirement: Requirement) -> bool:
        """Whether the passage is about another modality or organ. Such lexicons share words, as "oval" for a mass."""
        if own := _modality_names(requirement.modalities):
            every = _modality_names(vocabulary().modalities)
            # The nearest text that names any modality decides.
            nearby = mentioned(passage.heading, every) or mentioned(passage.text, every)
            named = set(nearby) or self._named(passage.source, every)
            if named and named.isdisjoint(own):
                return True
        regions = [(term.phrase, *term.names) for term in vocabulary().terms if term.kind == "region"]
        every = tuple(name for names in regions for name in names)
        in_goal = set(mentioned(requirement.goal, every))
        asked = {name for names in regions if in_goal.intersection(names) for name in names}
        named = self._named(passage.source, every) if asked else set()
        return bool(named) and asked.isdisjoint(named)


def cite(spec: Specification, guidelines: Guidelines) -> Specification:
    """`spec` with citations for the tasks that have none, and with what the guidelines say of unclear fields."""
    tasks = tuple(
        task if task.definition.citations else with_citations(task, guidelines.citations(task, spec.requirement))
        for task in spec.tasks
    )
    questions = tuple(_with_hint(query, guidelines.explain(query.field)) for query in spec.questions)
    return spec.model_copy(update={"tasks": tasks, "questions": questions})


def with_citations(task: Task, citations: Iterable[Citation]) -> Task:
    return task.model_copy(update={"definition": task.definition.model_copy(update={"citations": tuple(citations)})})


def _with_hint(query: Query, found: Citation | None) -> Query:
    if not found or found.quote in query.question:
        return query
    where = ", ".join(filter(None, [found.source, found.place]))
    return Query(field=query.field, question=f'{query.question} A guideline ({where}) says: "{found.quote}"')


def _topics(task: Task) -> list[str]:
    names = [task.evidence.answer_field, task.id.partition(".")[2]]
    return [name.replace("_", " ") for name in names if name]


def _modality_names(modalities: Iterable[str]) -> tuple[str, ...]:
    known = vocabulary().modalities
    return tuple(name for each in sorted(modalities) if each in known for name in known[each].names)


def _support(task: Task, passage: Passage, quote: str, on_subject: bool) -> int:
    """How well a quote supports a task, or 0 if too little. `on_subject`: its document is on the goal's topic."""
    topics = mentioned(f"{passage.heading}. {quote}", _topics(task))
    if not topics:
        return 0
    options = mentioned(quote, filter(joined, task.items.options))
    generic = data_of(__package__, "guidelines.toml")["generic_options"]
    specific = [option for option in options if re.search(r"[^\W\d]{4}", option) and option.lower() not in generic]
    if len(options) >= 2 and (on_subject or len(specific) >= 2):
        return len(options)
    return int(on_subject and any(_defines(passage, quote, topic) for topic in topics))


def _defines(passage: Passage, sentence: str, term: str) -> bool:
    """Whether a sentence opens by saying what `term` is, or is the first under a heading that is the term."""
    if sentence == passage.sentences[0] and key(passage.heading.lstrip("0123456789. ")) == key(term):
        return True
    words = data_of(__package__, "guidelines.toml")
    verb = rf"(?:[:=|–—]| -| (?:{'|'.join(words['defining'])}))[*_]* "
    opening = re.match(rf"[\W_]*(?:(?:An?|The) (?:term )?)?(.{{1,80}}?){verb}(.+)", sentence)
    if not opening or key(opening[1]) != key(term):
        return False
    return set(re.findall(r"\w+", opening[2].lower())[:3]).isdisjoint(words["remarks"])
