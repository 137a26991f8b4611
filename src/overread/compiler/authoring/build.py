"""Turning a `qa` benchmark's items into the cases of a `tools` benchmark."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor

from overread.compiler.asking import Rejected
from overread.compiler.authoring.draft import IMAGE_NAME, PACKAGE, Seed
from overread.compiler.authoring.drafting import DraftingModel
from overread.compiler.authoring.templates import template_draft
from overread.compiler.authoring.verify import verified
from overread.compiler.authoring.wording import mentions
from overread.core.benchmark import Benchmark, Description, Provenance
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.errors import Unavailable
from overread.suites.qa.types import QACase, QAItem, QAReference
from overread.suites.tools.toolbox import Toolbox
from overread.suites.tools.types import ToolCase, ToolReference, ToolSettings, Turn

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
