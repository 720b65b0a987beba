"""The results of `compare` as two tables, quality and cost, that each fit 80 columns."""

from collections.abc import Callable
from typing import Any

from immuno_cli.cli.display import show_table
from immuno_cli.errors import counted

Result = dict[str, Any]
_SPLITS = {"time": "by time", "random": "at random", "first": "with the first normal rows to train"}


def show_comparison(results: list[Result], swept: str | None, split: str) -> None:
    quality_titles = ["method", "detected %", "false alarms %", "F1", "ROC AUC", "AP"]
    show_table(_outline(results, swept, _quality), quality_titles, left=1)
    print()
    cost_titles = ["method", "detectors", "least", "most", "train ms", "detect ms"]
    show_table(_outline(results, swept, _cost), cost_titles, left=1)
    seeds = counted(max(result["repeats"] for result in results), "seed")
    print(f"\nMean ± standard deviation over {seeds}. AP is the average precision.")
    print(f"Rows were split {_SPLITS[split]}.")
    if swept:
        print(
            f"The numbers below a method are values of --{swept.removeprefix('target_').replace('_', '-')}."
        )


def _outline(
    results: list[Result], swept: str | None, figures: Callable[[Result], list[str]]
) -> list[list[str]]:
    """Self classes, methods and swept values share the first column, each indented below the one before."""
    several_rounds = len({(result["self"], result["train_share"]) for result in results}) > 1
    lines: list[list[str]] = []
    last_names: list[str] = []
    for result in results:
        names = [result["method"]]
        if several_rounds:
            names.insert(0, f"{result['self'] or 'normal'}, {100 * result['train_share']:g}%")
        if swept and result[swept] is not None:
            names.append(str(result[swept]))
        cells = figures(result)
        for depth, heading in enumerate(names[:-1]):
            if names[: depth + 1] != last_names[: depth + 1]:
                lines.append(["  " * depth + heading, *[""] * len(cells)])
        lines.append(["  " * (len(names) - 1) + names[-1], *cells])
        last_names = names
    return lines


def _quality(result: Result) -> list[str]:
    rates = [_spread(result, key, 1, scale=100) for key in ("detection_rate", "false_alarm_rate")]
    return rates + [_spread(result, key, 2) for key in ("f1", "roc_auc", "average_precision")]


def _cost(result: Result) -> list[str]:
    return [
        _spread(result, "detectors", 1),
        *(str(result[key] or "-") for key in ("detectors_min", "detectors_max")),
        *(_spread(result, key, 0, scale=1000) for key in ("train_seconds", "detect_seconds")),
    ]


def _spread(result: Result, key: str, digits: int, scale: int = 1) -> str:
    if result[key] is None:
        return "-"
    mean, deviation = scale * result[key], scale * result[f"{key}_std"]
    return f"{mean:.{digits}f}±{deviation:.{digits}f}".replace("±0.", "±.")
