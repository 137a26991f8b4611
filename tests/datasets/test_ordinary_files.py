import shutil

import pytest
from pydicom.data import get_testdata_file

import overread
from tests.support.benchmarks import references_of, write_image


def test_a_windows_table_finds_its_images_among_a_macs_litter(tmp_path):
    images = write_image(tmp_path / "my images/007.png").parent
    shutil.copy(get_testdata_file("CT_small.dcm", download=False), images / "IM0001")
    for name in ("._IM0001", "._007.png", ".DS_Store"):
        (images / name).write_bytes(b"\0\5\x16\7")
    table = "id;image;question;answer\n01;my images\\IM0001;Which?;None\n02;MY IMAGES\\007.png;What?;NA\n"
    (tmp_path / "t.csv").write_text(table, encoding="utf-16")
    overread.import_benchmark("qa", tmp_path / "t.csv", out=tmp_path / "bench")
    answers = {name: reference["answer"] for name, reference in references_of(tmp_path / "bench").items()}
    assert answers == {"01": "None", "02": "NA"}


def test_an_image_name_that_lost_its_zeros_is_pointed_out(tmp_path):
    write_image(tmp_path / "007.png")
    (tmp_path / "t.csv").write_text("image,question,answer\n7,Which?,liver\n")
    with pytest.raises(overread.InputError, match=r"leading zeros\? 007\.png"):
        overread.import_benchmark("qa", tmp_path / "t.csv", out=tmp_path / "bench")
