"""What a task is drafted from, and the form of a draft."""

import json
import logging
import math
import re
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue, ValidationError

from overread.compiler.asking import REPAIRS, Rejected, parsed, sent_back
from overread.core.benchmark import Benchmark, Description, Provenance
from overread.core.frame import Frame
from overread.core.model import Message
from overread.core.records import Record, problems
from overread.core.scene import ToolError
from overread.core.services import Ask
from overread.core.texts import data_of, text_of
from overread.core.writer import BenchmarkWriter
from overread.errors import Unavailable
from overread.imaging.pictures import fit, read_picture
from overread.suites.qa.types import QACase, QAItem, QAReference
from overread.suites.tools.toolbox import ARGUMENTS, DESCRIPTIONS, ResultCache, Toolbox, box_of
from overread.suites.tools.types import Call, ToolCase, ToolReference, ToolSettings, Turn

PACKAGE = "overread.compiler.authoring"
# The same for every case, since a source's file name can hold the diagnosis.
IMAGE_NAME = "image.png"


@dataclass(frozen=True)
class Seed:
    """A question about one image, with its answer."""

    case: QACase
    reference: QAReference
    image: Path

    @property
    def size(self) -> tuple[int, int]:
        return self.case.images[0].size


class Step(Record):
    thought: str = Field(max_length=1000, description="Why this call is needed.")
    tool: str
    arguments: dict[str, JsonValue]


class _TaskDraft(Record, title="Draft"):
    """A query and the calls that would answer it."""

    query: str = Field(pattern=r"\w", max_length=2000)
    steps: tuple[Step, ...] = Field(min_length=2, max_length=7)


_LONGEST_SIDE = 2048


@dataclass(frozen=True)
class DraftingModel:
    """`cache` keeps its replies under `name`, so that interrupted work is not paid for twice."""

    name: str
    ask: Ask
    cache: ResultCache

    def draft(self, seed: Seed, toolbox: Toolbox) -> tuple[str, tuple[Turn, ...]]:
        """A query and its verified trajectory. Raises the last `Rejected` when the repairs are used up."""
        frame = Frame(fit(read_picture(seed.image).image, _LONGEST_SIDE))
        messages = [Message("user", _request(seed), frames=(frame,))]
        repairs_left = REPAIRS
        while True:
            key = [self.name, frame.record.sha256, [message.text for message in messages]]
            reply = self.cache.get_or_make(key, partial(self._reply, messages))
            try:
                draft = parsed(_TaskDraft, reply)
                return draft.query, verified(draft, seed, toolbox)
            except Rejected as problem:
                if not repairs_left:
                    raise
                repairs_left -= 1
                messages = [*messages, *sent_back(reply, problem)]

    def _reply(self, messages: list[Message]) -> str:
        return self.ask(messages).message.text


def _request(seed: Seed) -> str:
    schemas = {name: json.dumps(kind.model_json_schema()) for name, kind in ARGUMENTS.items()}
    return text_of(
        PACKAGE,
        "draft.jinja",
        tools=[(name, DESCRIPTIONS[name], schema) for name, schema in schemas.items()],
        image_name=IMAGE_NAME,
        width=seed.size[0],
        height=seed.size[1],
        question=seed.case.question,
        options=seed.case.options,
        answer=seed.reference.answer,
        schema=json.dumps(_TaskDraft.model_json_schema()),
    )


def template_draft(seed: Seed) -> _TaskDraft:
    """The source's question as it is, with a route, a region and an attribute that suit its words."""
    templates, question = data_of(PACKAGE, "templates.toml"), seed.case.question
    routes = _matching({rule["pattern"]: rule["routes"] for rule in templates["rules"]}, question)
    (width, height), (x1, y1, x2, y2) = seed.size, _matching(templates["regions"], question)
    box = int(x1 * width), int(y1 * height), math.ceil(x2 * width), math.ceil(y2 * height)
    arguments: dict[str, dict[str, JsonValue]] = {
        "OCR": {"image": IMAGE_NAME},
        "ImageDescription": {"image": IMAGE_NAME},
        "RegionAttributeDescription": {
            "image": IMAGE_NAME,
            "bbox": str(box),
            "attribute": _matching(templates["attributes"], question),
        },
        "GoogleSearch": {"query": question.rstrip("?. "), "k": 3},
    }
    route = routes[zlib.crc32(seed.case.id.encode()) % len(routes)]
    steps = (Step(thought=templates["thoughts"][tool], tool=tool, arguments=arguments[tool]) for tool in route)
    try:
        return _TaskDraft(query=question, steps=tuple(steps))
    except ValidationError as error:
        raise Rejected("the question fits no template", problems(error)) from error


def _matching(by_pattern: Mapping[str, Any], question: str) -> Any:
    for pattern, value in by_pattern.items():
        if re.search(rf"\b(?:{pattern})\b", question, re.IGNORECASE):
            return value
    raise Rejected("the question fits no template")


_INVALID = "a step has invalid arguments"


def verified(draft: _TaskDraft, seed: Seed, toolbox: Toolbox) -> tuple[Turn, ...]:
    """The draft's steps with the real tools' results. Raises `Rejected`, before any tool runs where it can."""
    check_query(draft.query, seed)
    calls = [(step.tool, _arguments(step, f"step {n}", seed)) for n, step in enumerate(draft.steps, start=1)]
    if len(set(calls)) < len(calls):
        raise Rejected("a step repeats an earlier one")
    if not any("image" in step.arguments for step in draft.steps):
        raise Rejected("no step looks at the image")
    turns = []
    for n, (step, (tool, arguments)) in enumerate(zip(draft.steps, calls, strict=True), start=1):
        try:
            result = toolbox.run(tool, arguments, seed.image)
        except ToolError as error:
            raise Rejected("a step does not execute", f"step {n}: {error}") from error
        call = Call(tool=tool, arguments=arguments.model_dump(exclude_defaults=True), result=result)
        turns.append(Turn(thought=step.thought, calls=(call,)))
    return tuple(turns)


def _arguments(step: Step, place: str, seed: Seed) -> Record:
    if step.tool not in ARGUMENTS:
        raise Rejected("a step names an unknown tool", f'{place}: "{step.tool[:80]}"')
    try:
        arguments = ARGUMENTS[step.tool].model_validate(step.arguments)
    except ValidationError as error:
        raise Rejected(_INVALID, f"{place}: {problems(error)}") from error
    values = arguments.model_dump()
    if values.get("image", IMAGE_NAME) != IMAGE_NAME:
        raise Rejected(_INVALID, f'{place}: image must be "{IMAGE_NAME}"')
    if "bbox" in values:
        box, (width, height) = box_of(values["bbox"]), seed.size
        if box is None:
            raise Rejected(_INVALID, f"{place}: bbox must hold four numbers")
        # The tool would clip such a box for an agent, but a reference has to be exact.
        if not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            raise Rejected("a box is empty or off the image", f"{place}: {box} on {width} x {height} pixels")
    return arguments


_TOOL_NAMES = [re.sub(r"(?<=[a-z])(?=[A-Z])", "[ _-]?", name) for name in ARGUMENTS]


def check_query(query: str, seed: Seed) -> None:
    words = data_of(PACKAGE, "words.toml")
    if found := _first(_TOOL_NAMES + words["tool_hints"], query):
        raise Rejected("the query hints at a tool", f'"{found}"')
    if found := _first(words["step_order"], query):
        raise Rejected("the query hints at the order of steps", f'"{found}"')
    if found := _first(words["verdicts"], query) if seed.case.type == "yes_no" else _answer_in(query, seed):
        raise Rejected("the query gives the answer away", f'"{found}"')


def mentions(text: str, phrase: str) -> bool:
    """Whether the words of `phrase` stand together in `text`, whatever the letter case and punctuation."""
    return bool(_plain(phrase)) and f" {_plain(phrase)} " in f" {_plain(text)} "


def _answer_in(query: str, seed: Seed) -> str:
    answer, options = seed.reference.answer, seed.case.options
    if not mentions(query, answer):
        return ""
    # "Is it left or right?" names the answer without telling it.
    if options:
        offered = all(mentions(query, option) for option in options)
    else:
        offered = mentions(seed.case.question, answer) and mentions(query, "or")
    return "" if offered else answer


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _first(patterns: Iterable[str], text: str) -> str:
    found = re.search(rf"\b(?:{'|'.join(patterns)})\b", " ".join(text.split()), re.IGNORECASE)
    return found[0] if found else ""


log = logging.getLogger(__name__)

_AT_ONCE = 4
_ITEMS_BETWEEN_LINES = 10
# These would recur for the same item, so stopping for another try would never get past it.
_LASTING_FAILURES = ("context_limit", "tool_context_limit", "tool_empty_reply", "tool_ocr")


def write_drafts(
    source: Benchmark, writer: BenchmarkWriter, toolbox: Toolbox, *, model: DraftingModel | None, limit: int | None
) -> Description:
    """Draft a task from each of the first `limit` eligible items. Raises `Unavailable` when a server fails."""
    seeds: list[Seed] = []
    for item in source.items(QACase, QAReference):
        if len(seeds) == limit:
            break
        if reason := _ineligible(item):
            writer.leave_out(item.reference.source_id, reason)
        else:
            seeds.append(Seed(item.case, item.reference, source.files.path(item.case.images[0].file)))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outcomes = pool.map(lambda seed: _attempt(seed, toolbox, model), seeds)
        try:
            for done, (seed, outcome) in enumerate(zip(seeds, outcomes, strict=True), start=1):
                if isinstance(outcome, Rejected):
                    writer.leave_out(seed.reference.source_id, str(outcome))
                else:
                    image = writer.include([seed.image], copy=seed.image.is_relative_to(source.root))
                    writer.add(_case(seed, outcome[0], image), _reference(seed, outcome[1], by_model=bool(model)))
                if done % _ITEMS_BETWEEN_LINES == 0:
                    log.info("%d/%d items", done, len(seeds))
        finally:
            pool.shutdown(cancel_futures=True)
    manifest = source.manifest
    return Description(
        name=f"{manifest.name}-tools",
        suite="tools",
        settings=ToolSettings(drafts=len(writer.references)).model_dump(),
        provenance=Provenance(
            importer=f"author ({model.name if model else 'templates'})",
            split=manifest.provenance.split,
            credit=manifest.provenance.credit,
            synthetic=model is None or manifest.provenance.synthetic,
        ),
        licence=manifest.licence,
    )


def _ineligible(item: QAItem) -> str:
    if item.case.type not in ("choice", "yes_no", "open"):
        return f'it is a "{item.case.type}" item'
    if len(item.case.images) != 1:
        return "it does not have exactly one image"
    return "" if _phrase(item.reference.answer) else "its answer holds no word"


def _attempt(seed: Seed, toolbox: Toolbox, model: DraftingModel | None) -> tuple[str, tuple[Turn, ...]] | Rejected:
    try:
        if model:
            return model.draft(seed, toolbox)
        draft = template_draft(seed)
        return draft.query, verified(draft, seed, toolbox)
    except Rejected as rejected:
        return rejected
    except Unavailable as error:
        if error.reason not in _LASTING_FAILURES:
            raise
        return Rejected("a model or tool fails on it", error.reason)


def _case(seed: Seed, query: str, image: str) -> ToolCase:
    ending = data_of(PACKAGE, "words.toml")["endings"].get(seed.case.type, "")
    question = f"{query.strip()} {ending.format(options='; '.join(seed.case.options))}".strip()
    return ToolCase(id=seed.case.id, question=question, image_name=IMAGE_NAME, image=image)


def _reference(seed: Seed, turns: tuple[Turn, ...], *, by_model: bool) -> ToolReference:
    answer = seed.reference.answer
    # Without the wrong options as a blacklist, an answer that lists them all would be right.
    options = ("yes", "no") if seed.case.type == "yes_no" else seed.case.options
    return ToolReference(
        **seed.reference.model_dump(exclude={"answer", "box"}),
        turns=turns,
        answer=answer,
        whitelist=((_phrase(answer),),),
        blacklist=tuple(_phrase(option) for option in options if _phrase(option) and not mentions(answer, option)),
        tools=tuple(sorted({call.tool for turn in turns for call in turn.calls})),
        origin="model" if by_model else "template",
    )


def _phrase(text: str) -> str:
    """Without outer punctuation, which the published word-boundary match cannot find."""
    return re.sub(r"^\W+|\W+$", "", text)
