"""Print the tables of docs/benchmarks.md. Run it on an idle machine.

python benchmarks/speed.py [SECTION...]

Times are medians of three interleaved runs, unless a table states otherwise.
"""

import sys
from importlib import import_module

SECTIONS = (
    "detection",
    "features",
    "scale",
    "watching",
    "decompositions",
    "training",
    "experiment",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]).difference(SECTIONS):
        sys.exit(f"no section {min(unknown)}; the sections are {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        print(f"## {name}\n\n{import_module(name).format_report()}\n", flush=True)
