"""Which machine a model's requests go to, worked out without contacting any."""

from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from overread.core.model import ModelSettings
from overread.core.texts import data_of

_ANY_PROVIDER = "INSPECT_EVAL_MODEL_BASE_URL"


def remote_host(model: ModelSettings, environment: Mapping[str, str]) -> str | None:
    """The host that gets the model's requests, else its provider. None for this machine; in doubt, it is remote."""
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
        # Not every provider reads this one, so it can make a model remote but never local.
        if not urls and (general := environment.get(_ANY_PROVIDER)) and not _is_loopback(_host_of(general)):
            host = _host_of(general)
    return None if _is_loopback(host) else host or f'the provider "{provider}"'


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
