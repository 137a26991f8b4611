"""Inspect imports for seconds during its first request. This gets that done before any agent's clock runs."""

import asyncio
import gc
import sys
from functools import cache
from importlib import import_module
from typing import Any

from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, get_model, modelapi


class _Silent(ModelAPI):
    def __init__(self, model_name: str, **_: Any) -> None:
        super().__init__(model_name)

    async def generate(self, *_: Any, **__: Any) -> ModelOutput:
        output = ModelOutput.from_content(self.model_name, "")
        output.usage = ModelUsage()
        return output


@modelapi(name="overread-warm-up")
def _silent() -> type[ModelAPI]:
    return _Silent


async def warm_up() -> None:
    # In a task of its own, or every later task would inherit the transcript that this starts, and fill it for ever.
    await asyncio.create_task(get_model("overread-warm-up/silent", memoize=False).generate(""))
    if "openai" in sys.modules:
        import_module("openai.resources")
    _freeze_once()


@cache
def _freeze_once() -> None:
    """A full collection walks all that was imported, and stalls every request for some tenths of a second.

    Only once, since freezing again and again would hide garbage for good.
    """
    gc.freeze()


def cool_down() -> None:
    """Let the collector see the caller's objects again."""
    gc.unfreeze()
