import pytest
from PIL import Image

from overread.compiler.sources import Layout, discover, read


@pytest.fixture
def profile(tmp_path):
    """Reads lines of CSV as a specification file would: by a layout that was saved and loaded."""

    def run(*lines, **options):
        table = tmp_path / "table.csv"
        table.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read(Layout.model_validate_json(discover(table, **options).model_dump_json()))

    return run


@pytest.fixture
def draw(tmp_path):
    """Saves a synthetic picture under `data`: black, with a white rectangle for each box."""

    def save(name, *boxes, size=(40, 30), mode="L", ground=0, ink=255):
        image = Image.new(mode, size, ground)
        for box in boxes:
            image.paste(ink, box)
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
        return path

    return save


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir(exist_ok=True)
    return tmp_path / "data"
