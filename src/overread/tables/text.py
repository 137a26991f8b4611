"""Reading a file's bytes, and decoding them as text in whichever common encoding they have."""

import codecs
import re
from pathlib import Path

from overread.errors import InputError
from overread.tables import limits

_SAVE_AS_UTF8 = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE = 4096
_STRAY_NULS = 3
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")
# A whole run of high bytes that is well-formed UTF-8 almost never arises in Windows-1252.
_UTF8_RUN = re.compile(
    rb"(?<![\x80-\xff])(?:[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3})++"
    rb"(?![\x80-\xff])"
)
# Western languages set accented letters among plain ones; other scripts fill whole words with high bytes.
_OTHER_SCRIPT = re.compile(rb"(?:[\x80-\x84\x86-\x95\x98-\x9f\xa1-\xff]){4}")


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with every line ending as `\\n`."""
    return decode_file(path)[0]


def read_bytes(path: Path, *, limit: int, first: int = -1) -> bytes:
    """The file's bytes, or only the `first` few, provided that it is a file of at most `limit` bytes."""
    try:
        if path.is_dir():
            raise InputError("this is a folder, not a file", file=path, fix="Name the file inside it.")
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("this is a pipe or a device", file=path, fix="Save its content to a file.")
        if size > limit:
            raise limits.too_large(path, size, limit)
        with path.open("rb") as file:
            return file.read(first)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError("the file does not exist", file=path, fix="Check the path.") from None
    except OSError as error:
        fix = "Check its permissions, and close any program that has it open."
        raise InputError(f"the file cannot be read ({error.strerror})", file=path, fix=fix) from None


def empty_file(path: Path) -> InputError:
    """The error for a file with nothing in it."""
    return InputError("the file is empty", file=path, fix="Check that it was saved or copied completely.")


def decode_file(path: Path, *, limit: int | None = None) -> tuple[str, list[str]]:
    """The file's text, and a warning if its encoding had to be guessed."""
    content = read_bytes(path, limit=limit or limits.MAX_TEXT_BYTES)
    text, guess = _decode(content, path)
    # DOS programs end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if "\x00" in text or len(_CONTROL.findall(text, 0, _SAMPLE)) > 2 + min(len(text), _SAMPLE) // 50:
        raise _binary(path)
    if "\r" in text:
        # Python's csv module writes CR CR LF on Windows when a file is opened without newline="".
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    warning = f"{path}: the encoding is guessed to be {guess}. If letters look wrong, save the file as UTF-8."
    return text, [warning] if guess else []


def _decode(content: bytes, path: Path) -> tuple[str, str]:
    """The text, and the name of the encoding if it is a guess."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            try:
                return content.decode(encoding), ""
            except UnicodeDecodeError as error:
                line = content[: error.start].decode(encoding, "replace").count("\n") + 1
                cause = f"the file starts as {encoding.upper()} but is damaged or changes encoding here"
                raise InputError(cause, file=path, place=f"line {line}", fix=_SAVE_AS_UTF8) from None
    if b"\x00" in content:
        return _unmarked_utf16(content, path), "UTF-16"
    try:
        return content.decode("utf-8"), ""
    except UnicodeDecodeError as error:
        return _windows_1252(content, error.start, path), "Windows-1252"


def _unmarked_utf16(content: bytes, path: Path) -> str:
    sample = content[:_SAMPLE]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) < len(sample) / 10 or min(even, odd) * 10 > max(even, odd):
        raise _binary(path, content)
    try:
        return content.decode("utf-16-be" if even > odd else "utf-16-le")
    except UnicodeDecodeError:
        raise _binary(path) from None


def _windows_1252(content: bytes, first_fault: int, path: Path) -> str:
    def refuse(cause: str, offset: int) -> InputError:
        line = len(content[: offset + 1].splitlines())
        return InputError(cause, file=path, place=f"line {line}", fix=_SAVE_AS_UTF8)

    if _CONTROL.search(content[:_SAMPLE].decode("latin-1").removesuffix("\x1a")):
        raise _binary(path)
    unknown = "the text is in an encoding other than UTF-8, UTF-16 or Windows-1252"
    if _UTF8_RUN.search(content):
        raise refuse("part of the file is UTF-8, but this line is not", first_fault)
    if run := _OTHER_SCRIPT.search(content):
        raise refuse(unknown, run.start())
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError as error:
        raise refuse(unknown, error.start) from None


def _binary(path: Path, content: bytes = b"") -> InputError:
    if 0 < content.count(0) <= _STRAY_NULS:
        place = f"line {len(content[: content.index(0) + 1].splitlines())}"
        fix = "Remove it, or check that this is the right file."
        return InputError("a NUL byte makes this binary data, not text", file=path, place=place, fix=fix)
    fix = "Check that it is the right file, and unpack it if it is compressed."
    return InputError("the file holds binary data, not text", file=path, fix=fix)
