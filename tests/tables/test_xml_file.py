import pytest

from overread import InputError
from overread.tables import read_xml


@pytest.mark.parametrize(
    ("declared", "saved", "name"),
    [
        ("UTF-8", "utf-8-sig", "Läsion"),
        ("UTF-8", "utf-16", "结节"),
        ("UTF-16", "utf-8", "结节"),
        ("UTF-8", "cp1252", "Läsion"),
        ("GBK", "gbk", "肺结节"),
        ("GBK", "utf-8", "肺结节"),
        ("windows-1251", "cp1251", "опухоль"),
        ("ANSI", "cp1252", "Läsion"),
    ],
)
def test_a_name_survives_however_the_file_was_saved(tmp_path, declared, saved, name):
    text = f'\r\n<?xml version="1.0" encoding="{declared}"?>\r\n<a><name>{name}</name></a>'
    (tmp_path / "a.xml").write_bytes(text.encode(saved))
    assert read_xml(tmp_path / "a.xml").findtext("name") == name


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n\n<a>\n<b></a>", "line 4: this is not valid XML"), (" ", "is empty"), ("<a>" * 101 + "</a>" * 101, "nested")],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match=f"a.xml.*{message}"):
        read_xml(tmp_path / "a.xml")


def test_the_deepest_allowed_tree_is_read(tmp_path):
    (tmp_path / "a.xml").write_text("<a>" * 99 + "<b/>" * 200 + "</a>" * 99)
    assert len(read_xml(tmp_path / "a.xml").findall(".//b")) == 200
