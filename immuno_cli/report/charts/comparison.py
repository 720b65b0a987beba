"""Charts of compare's results: bars for single cases, and curves along a sweep."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter

from immuno_cli.numeric.arrays import Floats
from immuno_cli.report.charts.drawing import INK, chart_style, inline_svg, short, small_chart

MOST_SERIES = 40
TITLES = {
    "detection_rate": "Detection rate",
    "false_alarm_rate": "False alarm rate",
    "precision": "Precision",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "detectors": "Detectors",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ((), (4, 2), (1, 1.5), (5, 1.5, 1, 1.5), (8, 3), (2, 4))


@dataclass(frozen=True, eq=False)
class Series:
    """One method on one self class and training share: a bar, or a line through the swept values."""

    method: str
    split: str
    colour: str
    dashes: tuple[float, ...]
    rows: pl.DataFrame

    def measured(self, measure: str) -> tuple[Floats, Floats]:
        """The means and their deviations, NaN where undefined."""
        means, deviations = self.rows.select(measure, f"{measure}_std").cast(pl.Float64).to_numpy().T
        return means, deviations


def series_of(results: pl.DataFrame) -> list[Series]:
    """A colour stands for a method, and a kind of dash for a split."""
    methods: dict[str, int] = {}
    splits: dict[str, int] = {}
    several_selves, several_shares = (results[key].n_unique() > 1 for key in ("self", "train_share"))
    series = []
    for rows in results.partition_by("method", "self", "train_share"):
        method, label, share = rows.select("method", "self", "train_share").row(0)
        split = ", ".join([f"self {label}"] * several_selves + [f"{100 * share:g}% trained"] * several_shares)
        colour = _COLOURS[methods.setdefault(method, len(methods)) % len(_COLOURS)]
        dashes = _DASHES[splits.setdefault(split, len(splits)) % len(_DASHES)]
        series.append(Series(method, split, colour, dashes, rows))
    return series


@chart_style()
def bar_chart(series: list[Series], measure: str) -> Markup:
    labels = ["\n".join(short(text, 22) for text in (one.method, one.split) if text) for one in series]
    figure, axes = small_chart(TITLES[measure], height=0.7 + (0.38 if series[0].split else 0.3) * len(series))
    means, deviations = np.hstack([one.measured(measure) for one in series])
    places, colours = np.arange(len(series)), [one.colour for one in series]
    axes.barh(places, np.nan_to_num(means), 0.62, color=colours)
    axes.errorbar(means, places, xerr=deviations, fmt="none", color=INK, linewidth=1, capsize=2.5)
    axes.set_yticks(places, labels)
    # False alarm rates are small, and would not show on an axis that runs to 100%.
    zoomed = measure == "false_alarm_rate" and (means > 0).any()
    axes.set(xlim=(0, None if zoomed else 1.02), ylim=(len(series) - 0.5, -0.5))
    axes.grid(False, axis="y")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if measure.endswith("_rate"):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return inline_svg(figure, f"{TITLES[measure]} of each method")


@chart_style()
def sweep_chart(series: list[Series], measure: str, swept: str) -> Markup:
    figure, axes = small_chart(TITLES[measure])
    for one in series:
        values = one.rows[swept].cast(pl.Float64).to_numpy()
        order = np.argsort(values)
        values, means, deviations = (part[order] for part in (values, *one.measured(measure)))
        dashes = (0, one.dashes)
        if not np.isnan(values).all():
            axes.plot(values, means, color=one.colour, linestyle=dashes, marker="o", markersize=2.5)
            highest = np.inf if measure == "detectors" else 1
            low, high = np.clip([means - deviations, means + deviations], 0, highest)
            axes.fill_between(values, low, high, color=one.colour, alpha=0.13, linewidth=0)
        elif not np.isnan(means[0]):
            # A baseline does not have the swept setting, so it ran once.
            axes.axhline(means[0], color=one.colour, linestyle=dashes, linewidth=1)
    setting = swept.replace("_", "-")
    axes.set_xlabel(setting)
    axes.locator_params(axis="x", nbins=5)
    if measure.endswith("_rate"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return inline_svg(figure, f"{TITLES[measure]} against {setting}")
