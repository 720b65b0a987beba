"""YAML read as text with line numbers, so that each setting's own type decides what `on` or `1e-3` is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from immuno_cli import limits
from immuno_cli.errors import ImmunoError, suggestion

_DEEPEST = 4


@dataclass(frozen=True)
class Entry:
    """A value and where it stands: text, a list of texts, a mapping of entries, or None if left empty."""

    value: Any
    place: str

    def __repr__(self) -> str:
        # Messages quote a mapping that stands where one value should.
        return str(self.value)

    def read(self, key: str, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(self.value)
        except ImmunoError as error:
            # An error from a nested entry has its own line already.
            if str(error).startswith(self.place.rpartition(", line")[0] + ", line"):
                raise
            raise ImmunoError(f"{self.place}: {key}: {error}") from None


def read_config(path: str) -> dict[str, Entry]:
    import yaml

    with Path(path).open("rb") as stream:
        data = stream.read(limits.CONFIG_BYTES + 1)
    if len(data) > limits.CONFIG_BYTES:
        raise ImmunoError(f"{path} is larger than the limit of {limits.CONFIG_BYTES >> 20} MiB for settings")
    try:
        _check_plain(yaml.parse(data, yaml.BaseLoader), path)
        root = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem).replace("found unexpected end of stream", "a quote is left unclosed")
        raise ImmunoError(f"{path}{line}: {problem}") from None
    except ImmunoError:
        raise
    # An escape past the end of Unicode fails outside PyYAML's own errors.
    except (yaml.YAMLError, ValueError, OverflowError):
        raise ImmunoError(f"{path} is not YAML text in UTF-8") from None
    if root is None:
        return {}
    entries = _value(root, path) or {}
    if not isinstance(entries, dict):
        line = f"line {root.start_mark.line + 1}"
        raise ImmunoError(f"{path}, {line}: expected settings such as 'algorithm: matrix'")
    return entries


def _check_plain(events: Iterable[Any], path: str) -> None:
    """Aliases can make a small file enormous, and deep nesting overflows the stack."""
    import yaml

    depth = 0
    for event in events:
        place = f"{path}, line {event.start_mark.line + 1}"
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > _DEEPEST:
            raise ImmunoError(f"{place}: aliases and deep nesting are not supported")
        if isinstance(event, yaml.ScalarEvent) and re.search("[\\0\\ud800-\\udfff]", event.value):
            raise ImmunoError(f"{place}: an escape stands for no character")


def _value(node: Any, path: str) -> Any:
    if node.id == "scalar":
        return None if node.style is None and node.value in ("", "~", "null") else node.value
    if node.id == "sequence":
        return [item.value if item.id == "scalar" else _value(item, path) for item in node.value]
    entries: dict[str, Entry] = {}
    for key, value in node.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if key.id != "scalar":
            raise ImmunoError(f"{place}: a key must be a word")
        if key.value in entries:
            raise ImmunoError(f"{place}: '{key.value}' is given twice")
        entries[key.value] = Entry(_value(value, path), place)
    return entries


def typed(entries: Mapping[str, Entry], parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """Each entry read by its key's parser. Keys are spelled as flags, or with underscores."""
    values, seen = {}, set()
    for written, entry in entries.items():
        key = written.strip().lower().replace("-", "_")
        if key not in parsers:
            spelled = [name.replace("_", "-") for name in parsers]
            raise ImmunoError(f"{entry.place}: unknown setting '{written}'{suggestion(written, spelled)}")
        if key in seen:
            raise ImmunoError(f"{entry.place}: '{written}' is given twice")
        seen.add(key)
        if entry.value is None:
            raise ImmunoError(f"{entry.place}: {written} has no value")
        values[key] = entry.read(written, parsers[key])
    return values
