"""Retrieving and citing a user's guidelines. They inform wording, and never decide an answer."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.knowledge.passages import Passage, mentions, passages_of, pattern_of
from overread.compiler.specification import Citation, Query, Requirement, Specification, Task
from overread.core.documents import Section, read_document, read_folder, title_of
from overread.core.search import Index
from overread.core.texts import data_of
from overread.errors import InputError

CITATIONS = 2
_CANDIDATES = 50


class Guidelines:
    def __init__(self, documents: Mapping[Path, Sequence[Section]], source: Path) -> None:
        self._passages = [passage for file, parts in documents.items() for passage in passages_of(file, parts)]
        self._index = Index([(passage.heading, passage.text) for passage in self._passages], source=source)
        self._whole = {
            file.as_posix(): " ".join([title_of(file), *(f"{part.title} {part.text}" for part in parts)])
            for file, parts in documents.items()
        }
        self._document_names = cache(self._names)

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
        return [passage for passage in found if not self._is_foreign(passage, requirement)][:k]

    def citations(self, task: Task, requirement: Requirement) -> list[Citation]:
        """Quotes that name what the task asks about, and either list its options or define it."""
        if task.protocol.response in ("box", "text"):
            return []
        ranked = []
        for passage in self.retrieve(task, requirement, _CANDIDATES):
            on_subject = any(self._document_names(passage.source, name) for name in _subjects(requirement))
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
        spelled_out = re.compile(rf"\w \({pattern_of(field_name)}\)")
        for passage in self._passages:
            if not mentions(f"{passage.heading} {passage.text}", field_name):
                continue
            for sentence in passage.sentences:
                if _defines(passage, sentence, field_name) or spelled_out.search(sentence):
                    return passage.citation(sentence)
        return None

    def _names(self, source: str, phrase: str) -> bool:
        return mentions(self._whole[source], phrase)

    def _is_foreign(self, passage: Passage, requirement: Requirement) -> bool:
        """Lexicons share words: a mass is "oval" in mammography and in ultrasound, in the breast and elsewhere."""
        modalities = {key: modality.names for key, modality in vocabulary().modalities.items()}
        if own := modalities.get(requirement.modality or ""):
            every = [name for names in modalities.values() for name in names]
            # The nearest text that names any modality decides.
            for text in (passage.heading, passage.text):
                if any(mentions(text, name) for name in every):
                    if not any(mentions(text, name) for name in own):
                        return True
                    break
            else:
                if self._names_only_others(passage.source, own, every):
                    return True
        regions = [(term.phrase, *term.names) for term in vocabulary().terms if term.kind == "region"]
        asked = [name for names in regions if any(mentions(requirement.goal, n) for n in names) for name in names]
        return bool(asked) and self._names_only_others(passage.source, asked, (n for ns in regions for n in ns))

    def _names_only_others(self, source: str, own: Iterable[str], every: Iterable[str]) -> bool:
        named = self._document_names
        return not any(named(source, name) for name in own) and any(named(source, name) for name in every)


def cite(spec: Specification, guidelines: Guidelines) -> Specification:
    """`spec` with citations for the tasks that have none, and with what the guidelines say of unclear fields."""
    tasks = tuple(
        task if task.definition.citations else with_citations(task, guidelines.citations(task, spec.requirement))
        for task in spec.tasks
    )
    questions = tuple(_hinted(query, guidelines.explain(query.field)) for query in spec.questions)
    return spec.model_copy(update={"tasks": tasks, "questions": questions})


def with_citations(task: Task, citations: Iterable[Citation]) -> Task:
    return task.model_copy(update={"definition": task.definition.model_copy(update={"citations": tuple(citations)})})


def _hinted(query: Query, found: Citation | None) -> Query:
    if not found or found.quote in query.question:
        return query
    where = ", ".join(filter(None, [found.source, found.place]))
    return Query(field=query.field, question=f'{query.question} A guideline ({where}) says: "{found.quote}"')


def _topics(task: Task) -> list[str]:
    names = [task.evidence.answer_field, task.id.partition(".")[2]]
    return [name.replace("_", " ") for name in names if name]


def _subjects(requirement: Requirement) -> list[str]:
    modality = vocabulary().modalities.get(requirement.modality or "")
    return [name for name in (requirement.disease, *(modality.names if modality else ())) if name]


def _support(task: Task, passage: Passage, quote: str, on_subject: bool) -> int:
    """How well a quote bears on a task. 0 means too little to cite. `on_subject`: its document is on the goal's."""
    topics = [topic for topic in _topics(task) if mentions(f"{passage.heading}. {quote}", topic)]
    if not topics:
        return 0
    options = [option for option in task.items.options if mentions(quote, option)]
    generic = data_of(__package__, "guidelines.toml")["generic_options"]
    telling = [option for option in options if re.search(r"[^\W\d]{4}", option) and option.lower() not in generic]
    if len(options) >= 2 and (on_subject or len(telling) >= 2):
        return len(options)
    return int(on_subject and any(_defines(passage, quote, topic) for topic in topics))


def _defines(passage: Passage, sentence: str, term: str) -> bool:
    """Whether a sentence opens by saying what `term` is, or is the first under a heading that is the term."""
    words, term = data_of(__package__, "guidelines.toml"), pattern_of(term)
    if re.fullmatch(rf"[\W\d]*{term}\W*", passage.heading) and sentence == passage.sentences[0]:
        return True
    verb = rf"[*_`\"”]*(?: ?[:=|–—]| -| (?:{'|'.join(words['defining'])})) "
    opening = re.match(rf"[\W_]*(?:(?:A|An|The) (?:term )?)?[\W_]*{term}{verb}(.+)", sentence)
    return bool(opening and not set(re.findall(r"\w+", opening[1].lower())[:3]) & set(words["remarks"]))
