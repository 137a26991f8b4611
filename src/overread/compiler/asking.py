"""Asks a model for JSON that fits a schema, and lets it repair a faulty reply a few times."""

import json
from collections.abc import Callable

from pydantic import ValidationError

from overread.core.model import Message, Model
from overread.core.records import R, problems, storable
from overread.core.texts import text_of
from overread.errors import Unavailable
from overread.metrics.answers import json_source, strip_reasoning

REPAIRS = 2


class DraftRejected(Exception):
    """A model's draft breaks `rule`. The rule's text is the same for every draft, and `detail` says where."""

    def __init__(self, rule: str, detail: str = "") -> None:
        super().__init__(f"{rule}: {detail}" if detail else rule)


def parse_reply(kind: type[R], reply: str) -> R:
    """The JSON object in the reply, as `kind`. Text around it, such as a code fence, is ignored."""
    text = storable(strip_reasoning(reply))
    try:
        return kind.model_validate_json(json_source(text))
    except ValidationError as error:
        detail = problems(error) if "{" in text and "}" in text else "it holds no JSON object"
        raise DraftRejected("the reply does not fit the schema", detail) from error


def repair_messages(reply: str, problem: object) -> list[Message]:
    """The rejected reply, and a message that asks the model to correct `problem`."""
    # Some providers refuse a conversation that holds an empty message.
    said = storable(reply).strip() or "{}"
    return [Message("assistant", said), Message("user", text_of(__package__, "repair.jinja", problem=problem))]


async def ask(
    model: Model,
    instructions: str,
    material: object,
    kind: type[R],
    *,
    faults: Callable[[R], list[str]] = lambda _: [],
    repairs: int = REPAIRS,
) -> R:
    """The first reply in which `faults` finds nothing, else the last that fits the schema, for the caller to check.

    `material` is quoted as JSON, apart from the instructions. Raises `Unavailable` when no reply fits.
    """
    quoted, schema = json.dumps(material, ensure_ascii=False), json.dumps(kind.model_json_schema())
    request = text_of(__package__, "request.jinja", instructions=instructions, material=quoted, schema=schema)
    messages = [Message("user", request)]
    draft: R | None = None
    for _ in range(1 + repairs):
        try:
            reply = await model.reply(messages)
        except Unavailable:
            if draft is None:
                raise
            break
        try:
            draft = parse_reply(kind, reply.message.text)
        except DraftRejected as rejected:
            cut_off = reply.stop == "truncated"
            problem = "the reply was cut off at the limit on output tokens" if cut_off else str(rejected)
        else:
            if not (problem := "\n".join(faults(draft))):
                break
        messages += repair_messages(reply.message.text, problem)
    if draft is None:
        raise Unavailable("invalid_reply", problem)
    return draft
