"""Exit statuses, and lines for standard error."""

import sys
from collections.abc import Sequence

from immuno_cli.errors import listing, printable
from immuno_cli.settings import spelled

ANOMALIES, ERROR = 1, 2


def say(message: str) -> None:
    print(f"immuno: {printable(message)}", file=sys.stderr)


def complain(message: str) -> None:
    say(f"error: {message}")


def note_unread(settings: Sequence[str]) -> None:
    if settings:
        flags = listing(map(spelled, settings))
        say(f"{flags}: not read by the chosen method under these settings, so nothing changes")
