from pathlib import Path
from typing import Annotated, Literal

import pytest

from overread import InputError
from overread.core import Record
from overread.core.options import Flag, read_options


class Chosen(Record):
    level: Literal[1, 2] = 1
    loud: bool = False
    folder: Path | None = None
    tags: Annotated[tuple[str, ...], Flag("--tag")] = ()
    sizes: Annotated[tuple[int, ...], Flag(separator=",")] = ()
    names: dict[str, str] = {}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"level": "2", "loud": "true", "folder": "a"}, Chosen(level=2, loud=True, folder=Path("a"))),
        ({"tag": "a,b"}, Chosen(tags=("a,b",))),
        ({"tags": ["a", "b"], "sizes": "1, 2"}, Chosen(tags=("a", "b"), sizes=(1, 2))),
        ({"names": "a=b=c"}, Chosen(names={"a": "b=c"})),
        ({"names": ["a=1", "b=2"]}, Chosen(names={"a": "1", "b": "2"})),
        ({"names": {"a": "1"}}, Chosen(names={"a": "1"})),
    ],
)
def test_typed_text_takes_the_shape_of_its_field(typed, expected):
    assert read_options(Chosen, typed, owner="it") == expected


def test_an_option_under_two_names_is_refused():
    with pytest.raises(InputError, match='"tags" is given twice'):
        read_options(Chosen, {"tag": "a", "tags": "b"}, owner="it")
