"""The judge that scorers get: a cache of verdicts, which notes what it lacks.

Scoring never waits on a model. A first pass gathers the open questions, they are asked together,
and the cases that had any are scored again. Failures are not cached, so the next run asks again.
"""

import hashlib
import json
import logging
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from overread.agents.judge import ask_judge, judge_prompt
from overread.agents.secrets import without_secrets
from overread.core.judge import Question, V
from overread.core.model import Model, ModelSettings
from overread.core.records import Stored, load, parse
from overread.core.score import NOT_JUDGED
from overread.errors import Unavailable
from overread.runner.concurrency import for_each
from overread.runner.folder import VERDICTS, RunFolder
from overread.runner.play import GIVE_UP_AFTER

log = logging.getLogger(__name__)


class Verdict(Stored):
    """`verdicts/<hash>.json`, where the hash covers the judge and its whole prompt."""

    judge: str
    prompt: str
    verdict: dict[str, JsonValue]


class Verdicts:
    def __init__(self, folder: RunFolder, judge: ModelSettings | None, failed: Mapping[str, str] | None = None) -> None:
        self.open_questions: dict[str, Question[Any]] = {}
        self.appointed = judge is not None
        self._folder = folder
        self._judge = without_secrets(judge)
        self.failed = dict(failed or {})

    def verdict(self, question: Question[V]) -> V:
        if self._judge is None:
            raise Unavailable(NOT_JUDGED)
        # The address counts, since two servers may offer different weights under one name.
        identity = self._judge.model_dump(mode="json", exclude={"price"}, exclude_defaults=True)
        digest = hashlib.sha256(json.dumps([identity, judge_prompt(question)], sort_keys=True).encode())
        name = f"{VERDICTS}/{digest.hexdigest()}.json"
        path = self._folder.root / name
        if path.exists():
            return parse(question.verdict_type, load(Verdict, path).verdict, file=path)
        self.open_questions[name] = question
        raise Unavailable(self.failed.get(name, "judge_unavailable"))

    async def ask(self, model: Model, *, at_once: int) -> None:
        in_a_row = 0
        judge = self._judge.name if self._judge else ""

        async def one(name: str) -> None:
            nonlocal in_a_row
            if in_a_row >= GIVE_UP_AFTER:
                return
            question = self.open_questions[name]
            try:
                verdict = await ask_judge(model, question, lambda usage: self._folder.keep_usage(usage, "judge"))
            except Unavailable as fault:
                if fault.reason not in self.failed.values():
                    log.warning("The judge failed: %s", self._folder.secrets.mask(str(fault)))
                self.failed[name] = fault.reason
                in_a_row += fault.reason != "judge_invalid"
            else:
                in_a_row = 0
                content = verdict.model_dump(mode="json")
                self._folder.write(name, Verdict(judge=judge, prompt=judge_prompt(question), verdict=content))

        await for_each(list(self.open_questions), one, at_once=at_once)
