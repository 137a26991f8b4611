import base64
import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import overread
from overread import InputError
from tests.support.benchmarks import qa_benchmark, write_image, yes_no_benchmark

MIXED = [
    {"question": 'Which\t"one"?\nSay.', "options": ["None", "-1", "böse"], "answer": "-1", "task": "kind"},
    {"answer": "no", "patient": "Jane Roe"},
    {"answer": "liver"},
    {"type": "box", "answer": [16, 12, 48, 24]},
]


def pixels(source):
    return np.asarray(Image.open(io.BytesIO(source) if isinstance(source, bytes) else source))


def tsv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_parquet_holds_every_item_and_declares_its_images(tmp_path, cli):
    out = tmp_path / "items.parquet"
    result = cli("export", qa_benchmark(tmp_path, MIXED), "--format", "parquet", "--out", out)
    assert result.exit_code == 0 and "answers" in result.stdout
    table = pq.read_table(out)
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"] == {"image": {"_type": "Image"}}
    rows = {row["type"]: row for row in table.to_pylist()}
    assert [rows["choice"][key] for key in ("options", "answer", "letter")] == [["None", "-1", "böse"], "-1", "B"]
    assert rows["box"]["box"] == [16, 12, 48, 24] and rows["open"]["answer"] == "liver"
    assert (pixels(rows["open"]["image"]["bytes"]) == pixels(tmp_path / "2.png")).all()
    assert "Jane" not in str(table.to_pylist())


def test_a_shrunk_image_takes_its_box_and_prompt_along_and_loses_its_metadata(tmp_path):
    tags = PngInfo()
    tags.add_text("Comment", "malignant")
    Image.new("L", (64, 48)).save(tmp_path / "tagged.png", pnginfo=tags)
    bench = qa_benchmark(tmp_path, [MIXED[3] | {"image": "tagged.png"}])
    [row] = pq.read_table(overread.export_items(bench, out=tmp_path / "a.parquet", image_size=32).file).to_pylist()
    assert pixels(row["image"]["bytes"]).shape == (24, 32) and b"malignant" not in row["image"]["bytes"]
    assert row["box"] == [8, 6, 24, 12] and "from 0 to 32" in row["prompt"]


def test_parquet_is_written_a_hundred_rows_at_a_time(tmp_path):
    bench = qa_benchmark(tmp_path, [{"answer": "yes", "image": "0.png"}] * 101, size=(4, 4))
    stored = pq.read_metadata(overread.export_items(bench, out=tmp_path / "a.parquet").file)
    assert [stored.row_group(n).num_rows for n in range(stored.num_row_groups)] == [100, 1]


def test_the_tsv_holds_what_vlmevalkit_can_score(tmp_path, cli):
    out = tmp_path / "items.tsv"
    result = cli("export", qa_benchmark(tmp_path, MIXED), "--format", "vlmevalkit", "--out", out, "--json")
    assert json.loads(result.stdout)["left_out"] == {"open": 1, "box": 1} and "left out (2)" in result.stderr
    assert list(tsv_rows(out)[0]) == ["index", "image", "question", "A", "B", "C", "answer", "category", "id"]
    rows = {row["category"]: row for row in tsv_rows(out)}
    assert list(rows["kind"].values())[2:7] == [MIXED[0]["question"], "None ", "-1", "böse", "B"]
    assert list(rows["yes_no"].values())[3:7] == ["yes", "no", "", "B"]
    assert (pixels(base64.b64decode(rows["kind"]["image"])) == pixels(tmp_path / "0.png")).all()


def test_a_benchmark_without_options_has_no_letter_columns(tmp_path):
    rows = tsv_rows(overread.export_items(qa_benchmark(tmp_path, MIXED[2:]), out=tmp_path / "a.tsv").file)
    assert "A" not in rows[0] and {row["answer"] for row in rows} == {"liver", "[16.0, 12.0, 48.0, 24.0]"}


def test_several_images_keep_their_order(tmp_path):
    second = write_image(tmp_path / "second.png", 9)
    bench = qa_benchmark(tmp_path, [{"answer": "yes", "image": "0.png|second.png"}])
    [row] = pq.read_table(overread.export_items(bench, out=tmp_path / "a.parquet").file).to_pylist()
    [line] = tsv_rows(overread.export_items(bench, out=tmp_path / "a.tsv").file)
    assert (pixels(row["images"][1]["bytes"]) == pixels(second)).all()
    assert (pixels(base64.b64decode(json.loads(line["image"])[1])) == pixels(second)).all()


def test_an_export_repeats_but_replaces_nothing_and_leaves_no_part(tmp_path):
    bench, out = yes_no_benchmark(tmp_path, 2), tmp_path / "out/a.parquet"
    assert overread.export_items(bench, out=out) == overread.export_items(bench, out=out)
    out.write_text("mine")
    with pytest.raises(InputError, match="exists and differs"):
        overread.export_items(bench, out=out)
    with pytest.raises(InputError, match="does not tell the format"):
        overread.export_items(bench, out=out.with_suffix(".zip"))
    next((bench / "public/files").iterdir()).unlink()
    with pytest.raises(InputError, match="cannot be read"):
        overread.export_items(bench, out=out.with_name("b.tsv"))
    assert out.read_text() == "mine" and list(out.parent.iterdir()) == [out]
