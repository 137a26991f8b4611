"""The variables that `--secret` passes to code, and keeping their values out of the files that a run keeps."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from overread.core.masking import Masker, handed_out, looks_like_key
from overread.core.scene import ToolError
from overread.errors import InputError

_BLOCK_BYTES, _MOST_TEXT_BYTES = 1 << 20, 64 << 20
_GZIP = b"\x1f\x8b"


def secret_variables(names: Sequence[str], *, taken: Collection[str]) -> dict[str, str]:
    """The values of these variables, which every record is masked for from now on. `taken` are the sandbox's own."""
    for name in names:
        value = os.environ.get(name, "").strip()
        if name in taken:
            raise InputError(f"--secret {name} names a variable that the sandbox sets itself", fix="Leave it out.")
        if not value and name in os.environ.values():
            raise InputError("--secret was given a variable's value", fix="Give its name, without the $.")
        if not value:
            fix = "Export it where Overread runs: in this shell, in an MCP client's `env`, and on a cluster's workers."
            raise InputError(f"--secret {name} names a variable that is unset or empty", fix=fix)
        if not looks_like_key(value):
            cause = f"the value of --secret {name} is so short or plain that masking it could alter answers"
            raise InputError(cause, fix="A secret needs 16 characters, or 8 that are not all letters or all digits.")
    found = {name: os.environ[name] for name in names}
    handed_out.add(found.values())
    return found


def clear_of_secrets(copy: Path, secrets: Masker, *, name: str, most: int) -> None:
    """Mask the secrets in a text file. Any other file that holds one is refused, since masking could damage it.

    A gzip file is searched unpacked too, up to `most` bytes.
    """
    if not secrets.reach:
        return
    with copy.open("rb") as file:
        found = _holds_secret(file, secrets, name, most)
        file.seek(0)
        if packed := file.read(2) == _GZIP:
            file.seek(0)
            with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.GzipFile(fileobj=file) as unpacked:
                found = found or _holds_secret(unpacked, secrets, name, most)
    if not found:
        return
    if packed or copy.stat().st_size > _MOST_TEXT_BYTES or b"\0" in (content := copy.read_bytes()):
        raise ToolError(f"{name} holds the value of a secret and is not text, so it is not kept.")
    copy.write_bytes(secrets.mask_bytes(content))


def _holds_secret(file: io.BufferedIOBase, secrets: Masker, name: str, most: int) -> bool:
    window, total = b"", 0
    while block := file.read1(_BLOCK_BYTES):  # `read` would lose what came before a damaged end
        window, total = window[-secrets.reach :] + block, total + len(block)
        if secrets.occurs_in(window):
            return True
        if total > most:
            raise ToolError(f"{name} is too large to search for secrets: it unpacks to more than {most:,} bytes.")
    return False
