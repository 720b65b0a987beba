"""What the benchmarks share."""

import argparse
from pathlib import Path


def arguments(description, *, data=True, **options):
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="folder with tables/, skab/, tep/, nab/ and cloud/")
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for line in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
    print()
