"""Checks a base install from the inside. Arguments: the clone that it was made of, and the URL that it came from."""

import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import overread
from overread.errors import missing_extra

clone, url = Path(sys.argv[1]), sys.argv[2]
source, installed = clone / "src/overread", Path(overread.__file__).parent
assert installed.is_relative_to(sys.prefix), f"{installed} is not the installed copy"

files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
missing = [str(path) for path in files if not (installed / path).is_file()]
assert not missing, f"not installed: {missing}"

heavy = [name for name in ("torch", "slicer", "vtk", "dask", "distributed") if find_spec(name)]
assert not heavy, f"the base install has {heavy}"

for name in overread.__all__:
    getattr(overread, name)
for group in ("overread.suites", "overread.importers"):
    for point in entry_points(group=group):
        point.load()

command = missing_extra("Workers", "cluster").fix
assert f"overread[cluster] @ {url}" in command, f"a missing extra would advise: {command}"
