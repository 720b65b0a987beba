"""The rows of a block that incidents are made of: its alarms, and those that stand out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.columns.table import Table, row_times
from immuno_cli.judging.causes import Causes, standing_out
from immuno_cli.judging.events import CAUSE_FIELDS, Account
from immuno_cli.judging.phrases import findings_of
from immuno_cli.judging.results import Results
from immuno_cli.model.excursions import Alert
from immuno_cli.model.model import Model
from immuno_cli.model.parts import Part
from immuno_cli.model.signals import View
from immuno_cli.numeric.arrays import Mask


class Notable:
    def __init__(self, model: Model, results: Results[Table], alerts: Sequence[Sequence[Alert]]) -> None:
        """`alerts` are those of each part."""
        pairs = [(part, own) for part, own in zip(results.parts, alerts, strict=True) if own]
        self._findings = _with_causes(
            model, results, [causes for pair in pairs if (causes := _causes(*pair))]
        )
        self._model, self._results, self._alerts = model, results, pairs
        places = np.union1d(
            results.alarms, np.array([part.places[alert.row] for part, own in pairs for alert in own], int)
        )
        # For each row of the block, its index among them, or -1.
        self.indexes = np.full(len(results.status), -1)
        self.indexes[places] = np.arange(len(places))
        # For each of those rows. Its findings start at `_firsts`.
        self.places = places
        self.scores = np.nan_to_num(results.scores[places])
        self.levels = np.maximum(results.levels[places], 0)
        self._firsts, self._ends = (
            self._findings["row"].to_numpy().searchsorted(places, side) for side in ("left", "right")
        )

    @cached_property
    def times(self) -> list[str | None]:
        return row_times(self._results.table, self._model.schema, self.places)

    @cached_property
    def leading_columns(self) -> list[str]:
        return self._findings["column"].gather(self._firsts).to_list()

    @cached_property
    def gradual(self) -> Mask:
        """Whether each row is odd by degree, and not stuck, missing or unseen."""
        return self._findings["problem"].gather(self._firsts).is_in(["value", "window", "shift"]).to_numpy()

    @cached_property
    def kinds(self) -> list[str]:
        """The fault that each row resembles; empty for an untaught model."""
        if not (kinds := self._results.kinds):
            return []
        codes = kinds.codes.copy()
        # A row may stand out without being an alarm, and then has not been named yet.
        for part, alerts in self._alerts:
            for row in (alert.row for alert in alerts if codes[part.places[alert.row]] < 0):
                end = part.first + row + 1
                track = part.followed.track[max(end - part.model.lookback, 0) : end]
                last = np.array([len(track) - 1])
                codes[part.places[row]] = part.model.kinds_of(track, part.model.judge(track), last)[0]
        return [kinds.names[code] for code in codes[self.places].tolist()]

    @cached_property
    def _lists(self) -> dict[str, list[Any]]:
        return self._findings.to_dict(as_series=False)

    def account(self, index: int) -> Account:
        lines, lists = range(self._firsts[index], self._ends[index]), self._lists
        causes = tuple({key: _plain(lists[key][line]) for key in CAUSE_FIELDS} for line in lines)
        reason = "; ".join(lists["phrase"][line] for line in lines)
        return Account(reason, causes, causes[0]["problem"], self.kinds[index] if self.kinds else None)


def _plain(value: Any) -> Any:
    """JSON has no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _causes(part: Part, alerts: Sequence[Alert]) -> Causes | None:
    """Of the alerts that a column has raised, and not the score."""
    model, track = part.model, part.followed.track
    if not model.norms or not (
        alerts := [alert for alert in alerts if alert.column < len(model.norms.columns)]
    ):
        return None
    rows, columns = np.array([(alert.row, alert.column) for alert in alerts]).T
    lasting = np.array([alert.view == View.MEAN_OF_16 and model.ordered for alert in alerts])
    causes = standing_out(model, track, part.first + rows, model.norms.columns[columns], lasting)
    return replace(causes, rows=part.places[rows])


def _with_causes(model: Model, results: Results[Table], causes: Sequence[Causes]) -> pl.DataFrame:
    """The findings by row.

    A column that stands out comes first in its row, whether or not its reason names it.
    """
    if not causes:
        return results.findings.sort("row", maintain_order=True)
    # The cells that were not read are among the row's findings already.
    added = findings_of(model, results.table, results.values[:0], causes)
    named = results.findings.join(added, ["row", "column"], "semi", maintain_order="left")
    findings = pl.concat([named, added, results.findings]).unique(
        ["row", "column"], keep="first", maintain_order=True
    )
    return findings.sort("row", maintain_order=True)
