"""Finding the lists of findings in a model's text: in brackets, even broken or cut off, in a table, or as items.

Each list is read and replaced by a short token. The rest of the reply can then be read like any other, however long
the lists were, and the words in them cannot be taken for the answer.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from overread.metrics.answers import strip_reasoning
from overread.metrics.answers.markup import json_at, plain
from overread.metrics.answers.phrases import any_of, lazy
from overread.suites.study.findings.entries import (
    AXIS_LETTERS,
    OTHER_COORDINATES,
    OWN_COORDINATES,
    PLACE,
    FindingsList,
    read_entries,
    read_entry,
)
from overread.suites.study.positions import COORDINATE, NUMBER, SEPARATOR, SIGNED, UNIT, plain_minus

# The keys under which a list may stand, the most fitting first.
LIST_KEYS = ("findings", "lesions", "marks", "localizations", "points_ras_mm", "points_px", "points", "evidence")
_UNREAD = FindingsList(unread=frozenset({"findings"}))
_TOKEN = re.compile("\ue000(\\d{1,9})\ue001")
_REPLACES = lazy(any_of("corrections", "finals"))
# A model that loops can open thousands of lists.
_MOST_LISTS = 200
_LONGEST_ITEM = 1000

_OPENING = re.compile(
    rf"""\b(?P<key>{"|".join(LIST_KEYS)})(?P<quote>["']?)[*` ]{{0,4}}[:=][\s*`]{{0,12}}(?:json\s{{1,4}})?(?=\[)"""
    r"""|^(?:```(?:json)?)?(?=\[\s*+(?:\{|[\[(] ?[-+\d]))""",
    re.I | re.M,
)
_PIECE = re.compile(r""""(?:[^"\\\n]|\\.)*+"|(?P<comment>(?://|\#\s)[^\n]*+)|[\[\]{}(),]|```""")
_FIELD = re.compile(
    r"""(\w++)["']? ?[:=]\s*+["']?(\[[^\[\]]*+\]|\([^()]*+\)|\{[^{}]*+\}|[^"'}\n]*?(?=["'}\n]|,(?!\d)|$))"""
)

_ROUND = r"\([^()\n]{1,100}+\)"
_ROW_OF_POINTS = re.compile(
    rf"^[* ]*+(?:findings|lesions|marks)[*: ]++(?=\([-+]?\d)(?:{_ROUND}[,;. ]*+)++$", re.I | re.M
)
_TABLE = re.compile(r"^(?P<header>.*\|.*+)\n[ |:]*+-[- :]*+\|[- |:]*+(?P<rows>(?:\n.*\|.*+)++)", re.M)
_NAMED = r"(?:lesion|finding|mark) ?#?\d++"
_ITEM = re.compile(rf"""(?P<indent> *+)(?:(?P<named>[-*•# ]*+{_NAMED}\b)|\d++[.)] |[-*•] |(?=\{{["']point))""", re.I)
_ANSWER_LINE = re.compile(r"[\W\d]*+(?:final )?answer\b", re.I)
_INTRODUCES = re.compile(r"\b(?:findings?|lesions?|marks|metastas[ei]s|foci|nodules|evidence)\b", re.I)
_DISOWNS = re.compile(r"\b(?:not|no|exclud\w+|reject\w+|ignor\w+|remov\w+|rule[ds] out|art[ei]facts?)\b|~~", re.I)
_HAS_POSITION = re.compile(r"\d(?: ?mm)?[,;] ?(?:[a-z] ?[=:]? ?)?[-+]?\d", re.I)
_POINTS = {
    kind: lazy(
        rf"(?<![\w.])[\[(]? ?{SEPARATOR.join([COORDINATE] * len(axes))}(?![\d.]*\d)(?: ?[\])](?: ?{UNIT})?)?", re.I
    )
    for kind, axes in AXIS_LETTERS.items()
}
# What may stand just before a point that does not name its coordinates.
_BEFORE_POINT = re.compile(
    rf"(?:^|[,;:(–—-] ?(?:{PLACE})|^(?:{PLACE})|\bat|{_NAMED})(?: \(mm\))?[ :=.–—-]*\Z", re.I | re.M
)
_NAMED_SIZE = re.compile(
    rf"\b((?:diameter|size)(?:_[mc]m| \([mc]m\))?)(?: of| is)?[\"' :=]*+"
    rf"([~≈]?{SIGNED}(?: ?[x×] ?{SIGNED})?(?: ?(?:{UNIT}|[µμu]m|microns?))?)(?![-–\d]|[,.]\d| to )",
    re.I,
)
_LONE_SIZE = re.compile(
    rf"(?:^|[,;:(|–—]| -) ?([~≈]?{NUMBER}(?: ?[x×] ?{SIGNED})? ?[mc]m)(?= ?(?:[,;.)(|–—]|- |$|in diameter))", re.M
)
_CONFIDENCE = re.compile(
    rf"({NUMBER} ?%) confiden|\bconf(?:idence|\.)?(?: of| is)?[\"' :=]*+({SIGNED}(?: ?%|[/,]\d+)?|\w+)", re.I
)


class ListsInText:
    """Takes the lists out of texts, and says which of them an answer gives."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        # Each list after its rank: 2 under the key "findings", 1 for other lists in brackets, and 0 for prose.
        self._lists: list[tuple[int, FindingsList]] = []

    def replaced(self, reply: str) -> str:
        """The reply without its reasoning, and with a token in place of each list."""
        text = self._without_brackets(plain_minus(strip_reasoning(reply)))
        text = _ROW_OF_POINTS.sub(self._row, text)
        return self._without_items(_TABLE.sub(self._table, text) if "|" in text else text)

    def chosen(self, given: Mapping[str, object], words: str, after: str) -> tuple[FindingsList | None, bool]:
        """The list that the answer gives, if any, and whether it is a list in the answer's form rather than prose.

        A correction `after` the answer's object comes first, then the fields `given`, and then any list in `words`.
        """
        corrections = list(_REPLACES.finditer(after))
        if corrections and (found := self._among(after[corrections[-1].end() :]))[1]:
            return found
        fields = [self._of_field(key, given[key]) for key in LIST_KEYS if key in given]
        candidates = [found for found in (*fields, self._among(words)) if found[0] is not None]
        return max(candidates, key=lambda found: found[1], default=(None, False))

    def _of_field(self, key: str, value: object) -> tuple[FindingsList | None, bool]:
        if isinstance(value, str):
            return self._among(value if _TOKEN.search(value) else self.replaced(f"{key}:\n{value}"))
        if isinstance(value, Mapping) and key != "evidence":
            value = [value] if read_entry(value, self._kind) else list(value.values())
        if not isinstance(value, list | tuple):
            return None, False
        found = read_entries(value, self._kind)
        return (found, True) if key == "findings" or found.findings else (None, False)

    def _among(self, text: str) -> tuple[FindingsList | None, bool]:
        """The list of the highest rank in a text. Of several that differ, only one that follows a correction stands."""
        tokens = [
            (token, *self._lists[int(token[1])]) for token in _TOKEN.finditer(text) if int(token[1]) < len(self._lists)
        ]
        highest = max((rank for _, rank, _ in tokens), default=0)
        standing: list[FindingsList] = []
        since = 0
        for token, rank, found in tokens:
            if rank == highest:
                standing = [found] if _REPLACES.search(text, since, token.start()) else [*standing, found]
                since = token.end()
        if not standing:
            return None, False
        return standing[0] if len(set(standing)) == 1 else _UNREAD, highest > 0

    def _token(self, rank: int, found: FindingsList) -> str:
        if (rank, found) not in self._lists:
            self._lists.append((rank, found) if len(self._lists) < _MOST_LISTS else (2, _UNREAD))
            del self._lists[_MOST_LISTS + 1 :]
        number = self._lists.index((rank, found)) if (rank, found) in self._lists else _MOST_LISTS
        return f"\ue000{number}\ue001"

    def _without_brackets(self, text: str) -> str:
        kept, position = "", 0
        while opening := _OPENING.search(text, position):
            entries, end, closed = _bracketed(text, opening.end())
            found, is_findings = read_entries(entries, self._kind), (opening["key"] or "").casefold() == "findings"
            if not (is_findings or found.findings):
                kept, position = kept + text[position:end], end
                continue
            quote = opening["quote"] or ""
            kept += f"{text[position : opening.end()]}{quote}{self._token(1 + is_findings, found)}{quote}"
            if quote and not closed:
                kept += "}" * (kept.count("{") - kept.count("}")) + "\n"
            position = end
        return kept + text[position:]

    def _row(self, row: re.Match[str]) -> str:
        return self._token(0, read_entries(re.findall(_ROUND, row[0]), self._kind))

    def _table(self, table: re.Match[str]) -> str:
        header, *rows = (
            [plain(cell) for cell in line.strip(" |").split("|")]
            for line in (table["header"] + table["rows"]).split("\n")
        )
        entries = [
            dict(zip(header, row, strict=True)) if len(row) == len(header) and not _DISOWNS.search(line) else None
            for row, line in zip(rows, table["rows"][1:].split("\n"), strict=True)
        ]
        found = read_entries(entries, self._kind)
        lead = table.string[max(table.start() - 200, 0) : table.start()].rstrip().rpartition("\n")[2]
        return self._token(0, _UNREAD if self._is_doubted(lead) else found) if found.findings else table[0]

    def _without_items(self, text: str) -> str:
        kept: list[str] = []
        for is_list, run in groupby(_blocks(text), key=lambda block: block[0]):
            blocks = [block for _, block in run]
            lead = kept[-1].rstrip().rpartition("\n")[2] if kept else ""
            are_findings = is_list and (_INTRODUCES.search(lead) or all(map(self._opens_as_finding, blocks)))
            if are_findings and any(map(_HAS_POSITION.search, blocks)):
                found = read_entries([self._fields(block) for block in blocks], self._kind)
                blocks = [self._token(0, _UNREAD if self._is_doubted(lead) else found)]
            kept.append("\n".join(blocks))
        return "\n".join(kept)

    def _is_doubted(self, lead: str) -> bool:
        """Whether the line before a list says that its points are no findings, or are in other coordinates."""
        return bool(_DISOWNS.search(lead) or OTHER_COORDINATES.search(lead))

    def _opens_as_finding(self, item: str) -> bool:
        opening = rf"[\W\d]*?(?:{_NAMED}|{PLACE}|(?:{OWN_COORDINATES[self._kind]})\b|[\[(][-+\d]|[rx] ?=)"
        return bool(re.match(opening, item[:_LONGEST_ITEM], re.I))

    def _fields(self, item: str) -> dict[str, object] | None:
        """The fields of an item in prose. It needs exactly one point, which is known to be in the right coordinates."""
        if len(item) > _LONGEST_ITEM or _DISOWNS.search(item):
            return None
        text = re.sub(r"\A\d++[.)] ", "", plain(item))
        points = [point for point in _POINTS[self._kind].finditer(text) if re.match(r"[\[(]| ?[a-z]", point[0], re.I)]
        if len(points) != 1:
            return None
        [point] = points
        if point[0][0] in "[(" and not re.search(r"[\])]\D*\Z", point[0]):
            return None  # The brackets hold more than a point.
        before, after = text[: point.start()], text[point.end() :]
        near = f"{before[-20:]} {point[0]} {after[:6]}"
        named = re.search(rf"(?<![a-z])(?:{OWN_COORDINATES[self._kind]}|r ?[=:])(?![a-z])", near, re.I)
        implied = (_BEFORE_POINT.search(before) or point[0].endswith("mm")) and not re.match(r" ?[A-Za-z]", after)
        if not (named or implied) or OTHER_COORDINATES.search(near if named else text):
            return None
        rest = f"{before};{after}"
        sizes = _NAMED_SIZE.findall(rest) or [("diameter", size) for size in _LONE_SIZE.findall(rest)]
        fields: dict[str, object] = {"point": point[0], **dict(sizes if len(sizes) == 1 else ())}
        if confidence := _CONFIDENCE.search(rest):
            fields["confidence"] = confidence[1] or confidence[2]
        return fields


def without_tokens(text: str) -> str:
    """A text from `ListsInText.replaced` without its tokens and their labels."""
    return re.sub(rf"(?i)(?:\b(?:{'|'.join(LIST_KEYS)}) ?[:=]\s{{0,12}})?{_TOKEN.pattern}", "", text)


def _bracketed(text: str, start: int) -> tuple[list[object], int, bool]:
    """The entries of the list that opens at `start`, where it ends, and whether it was closed.

    An entry that was cut off is None, since its last number may lack digits.
    """
    if whole := json_at(text, start):
        return whole.value, whole.end, True
    entries: list[object] = []
    depth, since, entry, end = 0, start + 1, "", len(text)
    for piece in _PIECE.finditer(text, start + 1):
        if piece[0] == "```":
            end = piece.start()
            break
        entry += text[since : piece.start()]
        since = piece.end()
        if depth == 0 and piece[0] in ",]}":
            entries += [_loosely(entry)] if entry.strip() else []
            entry = ""
            if piece[0] != ",":
                return entries, piece.end() - (piece[0] == "}"), True
        elif not piece["comment"]:
            entry += piece[0]
            depth += (piece[0] in "[{(") - (piece[0] in "]})")
            if depth == 0 and piece[0] in "]})":
                entries.append(_loosely(entry))
                entry = ""
    return entries + [None] * bool((entry + text[since:end]).strip()), end, False


def _loosely(entry: str) -> object:
    """An entry of a list that is not quite JSON, such as one with single quotes or with units after its numbers."""
    entry = entry.strip()
    if (whole := json_at(entry)) and whole.end == len(entry):
        return whole.value
    if not entry.startswith("{") or len(entry) > _LONGEST_ITEM:
        return entry
    fields = _FIELD.findall(entry)
    return dict(fields) if len(dict(fields)) == len(fields) else None


def _blocks(text: str) -> Iterator[tuple[bool, str]]:
    """Split a text into the items of lists, each with the lines that belong to it, and the lines between them."""
    lines: list[str] = []
    opened: re.Match[str] | None = None
    for line in text.split("\n"):
        is_answer = _ANSWER_LINE.match(line)
        item = None if is_answer else _ITEM.match(line)
        if opened and not (is_answer or (item and item["named"])):
            is_deeper = len(line) - len(line.lstrip()) > len(opened["indent"])
            is_bullet_of_heading = re.match(r" *[-*•] ", line) and not re.match(r" *[-*•] ", lines[0])
            is_field = re.match(rf"\W*(?:{PLACE}|ras|diameter|size|confidence)[^:\n]{{0,20}}:", line, re.I) and not item
            if not line.strip() or is_deeper or is_bullet_of_heading or is_field:
                lines.append(line)
                continue
        if lines:
            yield opened is not None, "\n".join(lines)
        lines, opened = [line], item
    yield opened is not None, "\n".join(lines)
