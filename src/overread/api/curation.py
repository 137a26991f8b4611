"""Drafting tool-use tasks, and having people review a benchmark's items."""

import shutil
from collections import defaultdict
from pathlib import Path

from pydantic import Field

from overread.agents.endpoints import Secrets
from overread.agents.models import blocking_model
from overread.api import egress
from overread.api.arguments import PathLike, as_path, model_settings
from overread.api.importers import left_out_lines
from overread.compiler.authoring import DraftingModel, write_drafts, write_sheet
from overread.compiler.review import Reviewed, ReviewSample, is_review_page, pass_rates, read_verdicts, review_page
from overread.core.benchmark import Benchmark
from overread.core.disk import write_atomically
from overread.core.model import ModelSettings
from overread.core.records import Record, checked
from overread.core.services import Services
from overread.core.writer import ELIGIBILITY, writing
from overread.errors import InputError, Unavailable
from overread.suites.qa.types import qa_items
from overread.suites.tools.options import ToolboxOptions, egress_of
from overread.suites.tools.toolbox import ResultCache, Toolbox


class Authored(Record):
    """What authoring made."""

    path: str
    benchmark: str
    benchmark_hash: str
    origin: str
    drafts: int
    sheet: str
    left_out: dict[str, list[str]] = Field(description="The source's other items, by the rule that they broke.")

    def __str__(self) -> str:
        lines = [f'Made "{self.benchmark}" in {self.path}: {self.drafts} {self.origin}-made drafts, none reviewed.']
        if self.left_out:
            lines += [*left_out_lines(self.left_out), f"The details are in {Path(self.path) / ELIGIBILITY}."]
        lines.append(f"Record verdicts in {self.sheet}, then run:")
        lines.append(f"  overread import reviewed {self.path} --labels {self.sheet} --out BENCH")
        return "\n".join(lines)


def author(
    benchmark: PathLike,
    *,
    out: PathLike,
    model: str | ModelSettings | None = None,
    tool_model: str | None = None,
    tool_base_url: str | None = None,
    documents: PathLike | None = None,
    limit: int | None = None,
    allow_remote: bool = False,
) -> Authored:
    """Draft a `tools` benchmark from a `qa` benchmark, with a sheet for its review.

    Every step of a draft runs in the real tools. When a server fails this raises `Unavailable`, and the same call
    again carries on.

    Args:
        benchmark: The `qa` benchmark's folder.
        out: The folder of the drafts.
        model: Writes the drafts. Without one they come from templates.
        tool_model: The vision model behind the tools that describe images.
        tool_base_url: Where that model is served.
        documents: A folder for the search tool. Without one it needs a Serper key.
        limit: Draft from only this many eligible items.
        allow_remote: Let a restricted benchmark's data leave this machine.

    Example:
        >>> overread.author("vqa-rad", out="drafts", tool_model="openai/gpt-4o", documents="guidelines")
    """
    source, target = Benchmark(as_path(benchmark)), as_path(out).resolve()
    if source.manifest.suite != "qa":
        raise InputError(f'is a "{source.manifest.suite}" benchmark', file=as_path(benchmark), fix='Give a "qa" one.')
    if target == source.root:
        raise InputError("is the source benchmark", file=as_path(out), fix="Choose another --out.")
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    backends = {"tool_model": tool_model, "tool_base_url": tool_base_url, "documents": documents and str(documents)}
    cache = target.with_name(f".{target.name}.cache")
    options = checked(ToolboxOptions, backends)
    toolbox = Toolbox(options, Services(cache, blocking_model))
    settings = model_settings(model)
    restricted = source.manifest.restricted
    sent = [*egress.to_model(settings, "Images and answers"), *egress.from_tools(egress_of(options))]
    egress.check(sent, source=source.root, restricted=restricted, allow_remote=allow_remote)
    with Secrets(settings).masking(), writing(target) as writer:
        toolbox.require()
        drafter = DraftingModel(settings.name, blocking_model(settings), ResultCache(cache)) if settings else None
        try:
            description = write_drafts(source, writer, toolbox, model=drafter, limit=limit)
        except Unavailable as error:
            if error.reason.endswith("request_rejected"):
                raise InputError(error.detail) from error
            raise
        left_out = defaultdict(list)
        for source_id, reason in writer.left_out.items():
            left_out[reason.partition(": ")[0]].append(source_id)
        if not writer.references:
            shutil.rmtree(cache, ignore_errors=True)
            raise InputError(
                ". ".join(["gave no usable draft", *left_out_lines(left_out)[:8]]), file=as_path(benchmark)
            )
        drafts = writer.publish(description.model_copy(update={"restricted": restricted}))
    shutil.rmtree(cache, ignore_errors=True)
    return Authored(
        path=str(out),
        benchmark=drafts.manifest.name,
        benchmark_hash=drafts.manifest.digest,
        origin="model" if drafter else "template",
        drafts=drafts.manifest.cases,
        sheet=str(write_sheet(drafts)),
        left_out=left_out,
    )


def review(benchmark: PathLike, *, out: PathLike, sample: int = 100, seed: int = 0) -> Path:
    """Write a page on which a person checks a random sample of a `qa` benchmark's items, and return its path.

    Args:
        benchmark: The benchmark's folder.
        out: The page to write.
        sample: How many items the page shows.
        seed: Chooses the sample.

    Example:
        >>> overread.review("bench", out="review.html", sample=50)
    """
    opened, target = Benchmark(as_path(benchmark)), as_path(out)
    items = qa_items(opened, "reviewed")
    if target.exists() and not is_review_page(target):
        raise InputError("exists and is not a review page", file=target, fix="Choose a new file, such as review.html.")
    drawn = checked(
        ReviewSample, {"benchmark": opened.manifest.digest[:16], "seed": seed, "size": min(sample, len(items))}
    )
    write_atomically(target, review_page(opened, drawn, items))
    return target


def review_results(benchmark: PathLike, verdicts: PathLike) -> Reviewed:
    """The pass rates and the failed items of a review.

    Args:
        benchmark: The benchmark's folder.
        verdicts: The file that was downloaded from this benchmark's review page.

    Example:
        >>> overread.review_results("bench", "verdicts.csv").failed
    """
    opened = Benchmark(as_path(benchmark))
    sample, read = read_verdicts(as_path(verdicts), opened.manifest.digest, qa_items(opened, "reviewed"))
    return pass_rates(opened.manifest, sample, read)
