"""`bundle.json`, and the settings that may travel in it."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, JsonValue

from overread.core.episode import Usage
from overread.core.model import ModelSettings
from overread.core.records import Stored
from overread.runner.settings import Settings

MANIFEST = "bundle.json"
WITHHELD = "[withheld]"
MEMBER = r"^(episodes/[0-9A-Za-z_-]{1,200}\.json|artefacts/[0-9a-f]{64}|frames/[0-9a-f]{64}\.png)$"


class BundleManifest(Stored):
    """What a bundle's sender says of it. It holds no score."""

    benchmark: str
    settings: Settings = Field(description="The run's, without addresses and without the options in `left_out`.")
    left_out: dict[str, JsonValue] = Field(
        default={}, description="Options that were set, and that only the owner may set. Their text is withheld."
    )
    versions: dict[str, str]
    usage: Usage = Field(default=Usage(), description="The agent's, over all attempts.")
    played: bool = Field(default=True, description="False if the run itself scored answers that were made elsewhere.")
    pixels: bool = False
    files: dict[Annotated[str, Field(pattern=MEMBER)], Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]] = Field(
        description="The SHA-256 of every other file in the archive."
    )


def without_text(values: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Only numbers and switches, since any text may be a path, an address or a key."""
    return {name: value if isinstance(value, int | float | None) else WITHHELD for name, value in values.items()}


def without_address(model: ModelSettings | None) -> ModelSettings | None:
    return model and model.model_copy(update={"base_url": None, "arguments": without_text(model.arguments)})
