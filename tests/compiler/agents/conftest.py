from collections import Counter
from pathlib import Path
from random import Random

import pytest

from overread.compiler.sources.annotations import Annotations, Entry, Field, Unit
from overread.compiler.sources.layout import Layout

# Header, kind and values. `{}` is the row's number.
COLUMNS = [
    ("Patient", "identifier", ["MRN{}"]),
    ("File", "path", ["scans/MRN{}.png"]),
    ("Shape", "category", ["oval", "round", "irregular"]),
    ("Halo", "category", ["yes", "no"]),
    ("Gestalt", "category", ["starry", "cobbled", "feathery"]),
    ("Qzx", "category", ["yes", "no"]),
    ("K7", "number", ["1", "2", "3"]),
    ("Sex", "category", ["female", "male"]),
    ("Site", "category", ["Leeds"]),
    ("Diameter (mm)", "number", ["{}.5"]),
    ("Jotting", "prose", ["Mrs Quill{} came back today with her daughter."]),
]


@pytest.fixture(scope="session")
def annotations():
    """Synthetic labels of 40 patients. The first has a Gestalt that nobody else has."""
    draw = Random(0)
    rows = [{name: draw.choice(values).format(n) for name, _, values in COLUMNS} for n in range(40)]
    rows[0]["Gestalt"] = "as in Quill senior"
    fields = {
        name: Field(name, kind, "image", (name,), dict(Counter(row[name] for row in rows).most_common()))
        for name, kind, _ in COLUMNS
    }
    units = [Unit(row["Patient"], row["Patient"], Path(row["File"]), [Entry(row, {})], 1) for row in rows]
    return Annotations(Layout(table="labels.csv"), fields, units, {"patient": "Patient", "image": "File"}, [])
