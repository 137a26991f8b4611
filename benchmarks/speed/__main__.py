"""`python -m benchmarks.speed [MODULE...]` prints the rows of these modules, or of all."""

import os
import platform
import sys
from importlib import import_module
from pkgutil import iter_modules

from benchmarks import speed

if __name__ == "__main__":
    print(f"{len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}\n")
    print("| Work | Peer | Overread | Peer | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or [module.name for module in iter_modules(speed.__path__) if module.name[0] != "_"]:
        for row in import_module(f"benchmarks.speed.{name}").rows():
            print(row, flush=True)
