"""A model's draft, sent back for repair a bounded number of times."""

import json
from dataclasses import dataclass
from functools import partial

from overread.compiler.asking import REPAIRS, Rejected, parsed, sent_back
from overread.compiler.authoring.draft import IMAGE_NAME, PACKAGE, Draft, Seed
from overread.compiler.authoring.verify import verified
from overread.core.frame import Frame
from overread.core.model import Message
from overread.core.services import Ask
from overread.core.texts import text_of
from overread.imaging.pictures import fit, read_picture
from overread.suites.tools.toolbox import ARGUMENTS, DESCRIPTIONS, ResultCache, Toolbox
from overread.suites.tools.types import Turn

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
                draft = parsed(Draft, reply)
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
        schema=json.dumps(Draft.model_json_schema()),
    )
