"""How a dataclass declares the form in which it is stored. store/archive.py reads these notes."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
TAGS: dict[type, str] = {}


def stored(tag: str) -> Callable[[Class], Class]:
    """Name a class in files. The tag and the fields' names are part of the format; its own name is not."""

    def declare(kind: Class) -> Class:
        TAGS[kind] = tag
        return kind

    return declare


def shaped(*sizes: str, kind: str = "f", finite: bool = True, optional: bool = False) -> Any:
    """Declare an array field. A size in capitals holds across the model, others within the one object."""
    notes = {"sizes": sizes, "kind": kind, "finite": finite}
    return field(default=None, metadata=notes) if optional else field(metadata=notes)
