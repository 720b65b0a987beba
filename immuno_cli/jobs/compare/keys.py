"""The YAML keys that describe an experiment, and the text of a sweep."""

from dataclasses import fields
from typing import Any

from immuno_cli.errors import ImmunoError, suggestion
from immuno_cli.reading.config import typed
from immuno_cli.settings import ALGORITHMS, BASELINES, PARSERS, Parser, Settings, choice, name, names, number

_MOST_STEPS = 1_000
_SWEPT = [item.name for item in fields(Settings) if item.type in (int, float, int | None, float | None)]
_OF_VARIANTS = {
    item.name: item.metadata["parse"] for item in fields(Settings) if item.metadata["panel"] != "Columns"
}


def parse_sweep(value: Any) -> tuple[str, list[float]]:
    written, _, text = name(value).partition("=")
    key = written.strip().replace("-", "_")
    if key not in _SWEPT:
        spelled = [key.replace("_", "-") for key in _SWEPT]
        raise ImmunoError(f"'{written}' is not one of {', '.join(spelled)}{suggestion(written, spelled)}")
    values = [number(part) for part in names(text.replace(":", ","))]
    if ":" in text:
        if len(values) != 3 or values[2] <= 0 or not 0 <= (values[1] - values[0]) / values[2] < _MOST_STEPS:
            raise ImmunoError(f"write {written}=FROM:TO:STEP, rising, with fewer than {_MOST_STEPS:,} steps")
        first, last, step = values
        values = [round(first + index * step, 12) for index in range(int((last - first) / step + 1e-9) + 1)]
    if not values:
        raise ImmunoError(f"write {written}=FROM:TO:STEP or {written}=A,B,C")
    return key, [PARSERS[key](value) for value in values]


def _shares(value: Any) -> list[float]:
    shares = [number(part) for part in names(value)]
    if not shares or not all(0 < share <= 1 for share in shares):
        raise ImmunoError("a share lies above 0, and is at most 1")
    return shares


def _selves(value: Any) -> tuple[str, ...]:
    if not names(value):
        raise ImmunoError("name the labels that are normal in turn, or write 'each'")
    return names(value)


def _variants(value: Any) -> dict[str, dict[str, Any]]:
    if (
        not isinstance(value, dict)
        or not value
        or not all(isinstance(entry.value, dict) for entry in value.values())
    ):
        raise ImmunoError("expected names, each with its settings below it")
    parsers = _OF_VARIANTS | {"algorithm": choice(*ALGORITHMS, *BASELINES)}
    return {variant: typed(entry.value, parsers) for variant, entry in value.items()}


EXPERIMENT_KEYS: dict[str, Parser] = {
    "data": name,
    "self": _selves,
    "train_share": _shares,
    "split": choice("auto", "time", "random", "first"),
    "scale_on": choice("train", "all"),
    "false_alarms_on": choice("held-out", "all"),
    "variants": _variants,
}
