"""Reading MedCTA's prediction file as the episodes that it describes."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from overread.core.environment import as_json
from overread.core.episode import CallStep, ReplyStep, Shown
from overread.core.records import storable
from overread.core.submission import Answer
from overread.errors import InputError
from overread.suites.tools.types import NOT_LAST, Mode
from overread.tables import read_json

log = logging.getLogger(__name__)

_NO_TOOL = ("NoAction", "InvalidAction")


def read_predictions(path: Path, mode: Mode) -> list[Answer]:
    """One answer for each task. The file's `gold` is never scored, but can show that a key means another task."""
    content = read_json(path)
    records = dict(enumerate(content)) if isinstance(content, list) else content
    if not isinstance(records, Mapping):
        raise InputError("is not an object keyed by task", file=path)
    answers = []
    for task, record in records.items():
        predicted = record.get("prediction") if isinstance(record, Mapping) else None
        if not isinstance(predicted, list):
            raise InputError('has no list "prediction"', file=path, place=f'task "{task}"')
        nested = any(isinstance(entry, list) for entry in predicted)
        messages = [message for entry in predicted for message in (entry if isinstance(entry, list) else [entry])]
        messages = [_message(message, path, task) for message in messages]
        has_results = any(message.get("role") == "tool" for message in messages)
        if (mode == "step" and (nested or has_results)) or (mode != "step" and _looks_stepwise(predicted)):
            fix = f"Give --mode {'auto' if mode == 'step' else 'step'}."
            raise InputError(f"was not made in {mode} mode", file=path, place=f'task "{task}"', fix=fix)
        episodes = [_episode([each], one_step=True) for each in messages] if mode == "step" else [_episode(messages)]
        answers.append(Answer(str(task), {}, episodes=episodes, other_cells=_about_task(record)))
    _check_for_copies(list(records.values()), path)
    return answers


def _about_task(record: Mapping[str, Any]) -> dict[str, object]:
    """The record's question and gold answer, where it has them."""

    def said(key: str, role: str) -> list[str]:
        messages = (message for message in _flat(record.get(key)) if isinstance(message, Mapping))
        return [text for each in messages if each.get("role") == role and (text := _text(each.get("content")))]

    asked, gold = [*said("origin_prompt", "user"), *said("gold", "user")], said("gold", "assistant")
    texts = {key: record[key] for key in ("question", "gold") if isinstance(record.get(key), str)}
    return {"prompt": asked[0] if asked else None, "gold": gold[-1] if gold else None} | texts


def _flat(entries: object) -> list[object]:
    return [each for entry in entries for each in _flat(entry)] if isinstance(entries, list) else [entries]


def _check_for_copies(records: Sequence[Mapping[str, Any]], path: Path) -> None:
    """If every prediction is a copy of its gold, ask whether another key holds the model's messages."""
    log.info('The messages under "prediction" are scored, and "gold" is not.')
    if not records or any(_flat(record["prediction"]) != _flat(record.get("gold")) for record in records):
        return
    for key in sorted(records[0].keys() - {"prediction", "gold", "origin_prompt", "steps"}):
        if any(isinstance(each, Mapping) and each.get("role") == "assistant" for each in _flat(records[0][key])):
            cause = f'every "prediction" is a copy of its "gold", and "{key}" could be the model\'s messages'
            raise InputError(cause, file=path, fix=f'Put the model\'s messages under "prediction", and remove "{key}".')
    log.warning('%s: every "prediction" is a copy of its "gold". Are these a model\'s messages?', path)


def _message(message: object, path: Path, task: object) -> dict[str, Any]:
    """A checked message, with its role in lower case. Null stands for a step that gave nothing."""
    message = {} if message is None else message
    role = str(message.get("role", "assistant")).strip().casefold() if isinstance(message, Mapping) else ""
    if not isinstance(message, Mapping) or role not in ("assistant", "tool", "user", "system"):
        cause = f"{str(message)[:60]!r} is not a message of the assistant or a tool"
        raise InputError(cause, file=path, place=f'task "{task}"', fix='Write {"role": "assistant", "content": ...}.')
    return {**message, "role": role}


def _looks_stepwise(predicted: Sequence[object]) -> bool:
    """Whether these are several assistant messages in a flat list, with no result between them."""
    by_assistant = (isinstance(m, Mapping) and m.get("role", "assistant") == "assistant" for m in predicted)
    return len(predicted) > 1 and all(by_assistant)


def _episode(messages: Sequence[Mapping[str, Any]], *, one_step: bool = False) -> dict[str, Any]:
    steps: list[ReplyStep | CallStep] = []
    waiting: list[int] = []  # The positions of the calls whose results have not come yet.
    answer, turn = "", 0
    for message in messages:
        if message["role"] == "tool" and waiting:
            position, result = waiting.pop(0), Shown(text=_text(message.get("content")))
            steps[position] = steps[position].model_copy(update={"result": result})
        elif message["role"] == "assistant":
            turn += 1
            calls = message.get("tool_calls")
            if not (isinstance(calls, list) and calls):
                if message.get("error"):
                    steps.append(_call({}, message["error"], turn))
                answer = _text(message.get("content")) or answer
                continue
            steps += [ReplyStep(turn=turn, text=_text(message["thought"]))] if message.get("thought") else []
            waiting = list(range(len(steps), len(steps) + len(calls)))
            steps += [_call(call, message.get("error"), turn) for call in calls]
    ending = "submitted" if answer else "acted" if one_step and steps else "no_answer"
    submission: dict[str, object] | None = {"answer": answer} if answer else None
    last = messages[-1] if messages else {}
    if submission and (last["role"] != "assistant" or last.get("tool_calls") or not _text(last.get("content"))):
        submission[NOT_LAST] = True
    return {"steps": tuple(steps), "turns": turn, "submission": submission, "ending": ending}


def _call(call: object, error: object, turn: int) -> CallStep:
    function = call.get("function") if isinstance(call, Mapping) else None
    function = function if isinstance(function, Mapping) else {}
    name, arguments = storable(str(function.get("name") or _NO_TOOL[0])), function.get("arguments")
    error = error or (call.get("error") if isinstance(call, Mapping) else None)
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    # The published harness records a tool's own exception as API_ERROR too, whatever the arguments were.
    crashed = isinstance(error, Mapping) and error.get("type") == "API_ERROR"
    bad = error or not isinstance(arguments, Mapping)
    kind = "unknown_tool" if name in _NO_TOOL else "api_error" if crashed else "bad_arguments" if bad else None
    result = Shown(text=_text(error.get("msg") if isinstance(error, Mapping) else error))
    given = as_json(arguments) if isinstance(arguments, Mapping) else {}
    return CallStep(turn=turn, tool=name, arguments=given, result=result, error=kind)


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, Mapping):
        return _text(content.get("content"))
    return "" if content is None else storable(str(content))
