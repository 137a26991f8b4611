"""Telling the user's mistake from a server's failure, in whatever form a provider raises them."""

import re
from collections.abc import Iterator

from overread.agents.endpoints import Secrets
from overread.core.model import ModelSettings
from overread.errors import InputError, Unavailable

CONTEXT_LIMIT = "context_limit"
_MOST_CHARACTERS = 500
_NO_SUCH_MODEL = re.compile(r"model.{0,120}(not.found|does not exist)|(invalid|unknown).model", re.I)
_TOO_LONG = re.compile(r"context.(length|window|size)|maximum model length|prompt is too long", re.I)
_ABOUT_ACCESS = re.compile(r"key|token|credential|auth|permission|access", re.I)
_RICH_MARKUP = re.compile(r"\[/?(bold|blue|red|green)[^\]]*\]")


def cannot_open(settings: ModelSettings, error: Exception) -> InputError:
    """The message for a model that Inspect could not set up."""
    reason = " ".join(_RICH_MARKUP.sub("", str(getattr(error, "message", error))).split()).removeprefix("ERROR: ")
    fix = ""
    if "API_KEY" in reason:
        fix = "Set it in the environment; for a server that needs no key, any value will do."
    elif isinstance(error, ValueError):
        fix = "Names look like openai/gpt-4o, openai-api/NAME/MODEL with --base-url, or local-vlm/HUB_ID."
    return InputError(f'the model "{settings.name}" cannot be used: {reason}', fix=fix)


def fault_of(settings: ModelSettings, error: Exception, *, has_replied: bool) -> InputError | Unavailable:
    """An `InputError` when no request to this model can succeed; otherwise why this one failed.

    Once the model has replied, its name and key are good, and any rejection concerns one request.
    """
    chain = list(_causes(error))
    for cause in chain:
        if isinstance(cause, InputError | Unavailable):
            return cause
    answered = next((cause for cause in reversed(chain) if _status(cause)), None)
    status = _status(answered)
    # Inspect's outer errors quote the whole request, so the innermost one with a message says most.
    said = answered or next((cause for cause in reversed(chain) if str(cause)), error)
    detail = Secrets(settings).mask(" ".join(f"{type(said).__name__}: {said}".split()))[:_MOST_CHARACTERS]
    if not has_replied and (status == 401 or (status == 403 and _ABOUT_ACCESS.search(str(said)))):
        return InputError(f'the server refuses the key for "{settings.name}" ({detail})', fix="Check the API key.")
    if not has_replied and (status == 404 or (status == 400 and _NO_SUCH_MODEL.search(detail))):
        fix = "Check the model's name, and that --base-url ends as the server expects (usually in /v1)."
        return InputError(f'the server does not know the model "{settings.name}" ({detail})', fix=fix)
    return Unavailable(_reason(status, detail, chain), detail)


def _reason(status: int, detail: str, chain: list[BaseException]) -> str:
    """The reason that is recorded for one failed request. `status` is 0 if the server gave none."""
    kinds = " ".join(type(cause).__name__ for cause in chain)
    if status == 400 and _TOO_LONG.search(detail):
        return CONTEXT_LIMIT
    if status == 429:
        return "rate_limit"
    if status == 408 or (not status and "Timeout" in kinds):
        return "timeout"
    if status:
        return "server_error" if status >= 500 else "request_rejected"
    return "connection" if "Connect" in kinds else "server_error"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException | None) -> int:
    codes = (getattr(error, name, None) for name in ("status_code", "code"))
    return next((code for code in codes if isinstance(code, int) and 400 <= code < 600), 0)
