"""``python -m benchmarks [MODULE[.FUNCTION] ...]`` runs the named benchmarks, or all of them."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ROWS, closing_table

SUPPORT = {"__main__", "harness", "samples", "peers"}
everything = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)])]

if __name__ == "__main__":  # Worker processes import this module too.
    for name in sys.argv[1:] or sorted(set(everything) - SUPPORT):
        module, _, function = name.partition(".")
        print(f"\n# {name}", flush=True)
        getattr(import_module(f"benchmarks.{module}"), function or "run")()
    print(f"\n{closing_table(ROWS)}")
