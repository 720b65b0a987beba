"""Exit statuses, and lines for standard error."""

import sys

from immuno_cli.errors import printable

ANOMALIES, ERROR = 1, 2


def say(message: str) -> None:
    print(f"immuno: {printable(message)}", file=sys.stderr)


def complain(message: str) -> None:
    say(f"error: {message}")
