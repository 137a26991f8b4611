"""A model's endpoint: the keys that open it, the images that it takes, and the machine that it runs on.

Servers echo keys in their error messages, so keys are masked in everything that a run stores or prints.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit, urlunsplit

from overread.core.image_limits import ImageLimits
from overread.core.masking import MASK, handed_out, looks_like_key
from overread.core.model import ModelSettings
from overread.core.texts import data_of
from overread.errors import InputError

_SECRET_NAME = re.compile(r"(key|token|secret|password|credentials?|authorization)(_id)?$", re.I)
_ANY_PROVIDER = "INSPECT_EVAL_MODEL_BASE_URL"


class Secrets:
    """The keys in the environment and in these models' settings, and the secrets that a sandbox was given."""

    def __init__(self, *models: ModelSettings | None) -> None:
        found = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
        for model in filter(None, models):
            url = urlsplit(model.base_url or "")
            found += [url.password or url.username or "", *(value for _, value in parse_qsl(url.query))]
            found += _secret_values(model.arguments)
        forms = {form for key in filter(looks_like_key, found) for form in (key, json.dumps(key)[1:-1])}
        self._forms = sorted(forms, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Plain or JSON text with every known key replaced."""
        text = handed_out.mask(text)
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    @contextmanager
    def masking(self) -> Iterator[None]:
        """Mask the errors that leave this block."""
        try:
            yield
        except InputError as error:
            error.cause = self.mask(error.cause)
            raise


def without_secrets(model: ModelSettings | None) -> ModelSettings | None:
    """The settings as they are recorded: no login or query in the URL, and no argument that holds a key."""
    if model is None:
        return None
    url = urlsplit(model.base_url or "")
    bare = urlunsplit((url.scheme, url.netloc.rpartition("@")[2], url.path, "", ""))
    kept = {name: value for name, value in model.arguments.items() if not list(_secret_values({name: value}))}
    return model.model_copy(update={"base_url": bare or None, "arguments": kept})


def masked_command(command: str, secrets: Secrets) -> str:
    """A command line as it is recorded: without known keys, a URL's login, or a value that it calls a key."""
    given = re.findall(r"""([\w-]+)(?==["']?([^\s"'&;]+))""", command)
    given += re.findall(r"""(--[\w-]+)(?= +["']?([^\s"'&;]+))""", command)
    named = [value for name, value in given if _SECRET_NAME.search(name)]
    for value in (*named, *re.findall(r"://[^\s/:@]+:([^\s/@]+)@", command)):
        # A variable or a file says where a key is, and is none itself.
        if looks_like_key(value) and not re.fullmatch(r"[$/~].*|[A-Z]+(_[A-Z]+)+", value):
            command = command.replace(value, MASK)
    return secrets.mask(command)


def described(model: ModelSettings) -> str:
    """A model with its address and arguments, for a user who must decide whether to use it."""
    arguments = f" with {json.dumps(model.arguments)}" if model.arguments else ""
    return model.name + (f" at {model.base_url}" if model.base_url else "") + arguments


def _secret_values(values: Mapping[str, object]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _secret_values(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value.removeprefix("Bearer ")


def image_limits(model: ModelSettings | None) -> ImageLimits | None:
    """The limits that the model's frames must fit. An agent that is no model has none."""
    if model is None:
        return None
    known = data_of(__package__, "image_limits.toml")
    own = (limits for pattern, limits in known["models"].items() if re.search(pattern, model.name, re.I))
    scale = model.max_image_mb * 1e6 / known["any"]["image_bytes"] if model.max_image_mb else 1
    return ImageLimits(**{name: round(size * scale) for name, size in known["any"].items()}, **next(own, {}))


def remote_host(model: ModelSettings, environment: Mapping[str, str]) -> str | None:
    """The host that gets the model's requests, or its provider if the host is unknown. Nothing is contacted.

    The result is None only if the requests certainly stay on this machine.
    """
    known = data_of(__package__, "destinations.toml")
    provider, _, rest = model.name.partition("/")
    service = rest.partition("/")[0] if "/" in rest else ""
    if provider in known["in_process"]:
        return None
    by_service = provider.startswith("openai-api")
    entry = known["providers"].get(provider)
    if model.base_url:
        host = _host_of(model.base_url)
    elif entry is None or (service in known["clouds"] and not by_service):
        return f'the provider "{provider}{"/" + service if service in known["clouds"] else ""}"'
    else:
        own = f"{(service if by_service else provider).upper().replace('-', '_')}_BASE_URL"
        urls = [url for name in entry.get("variables", [own]) if (url := environment.get(name))]
        host = _host_of(urls[0]) if urls else entry.get("host", "")
        # Not every provider reads this variable, so it can make a model remote but never local.
        if not urls and (general := environment.get(_ANY_PROVIDER)) and not _is_loopback(_host_of(general)):
            host = _host_of(general)
    return None if _is_loopback(host) else host or f'the provider "{provider}"'


def remote_host_of_url(url: str) -> str | None:
    """The host in `url`, or None if it is this machine."""
    host = _host_of(url)
    return None if _is_loopback(host) else host or url


def _host_of(url: str) -> str:
    try:
        return urlsplit(url if "//" in url else f"//{url}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
