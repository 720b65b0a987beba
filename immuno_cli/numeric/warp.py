"""A log-like scale for amounts with a heavy tail: a tenth is as far as ten times."""

from dataclasses import dataclass

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, sorted_columns
from immuno_cli.stored import shaped, stored

# In log-likelihood for each row. Normal noise gains a tenth of this by chance, and prices ten times as much.
_CLEAR_GAIN = 0.05
_LEAST_DISTINCT, _QUANTILES = 10, 1_000


@stored("warp")
@dataclass(frozen=True, eq=False)
class Warp:
    # The scale is even below this size and logarithmic above it. 0 for a column that stays as it is.
    knees: Floats = shaped("width")

    @classmethod
    def fit(cls, rows: Floats) -> "Warp | None":
        """For the columns that are closer to normal on it. None unless one of them clearly is."""
        ranked = sorted_columns(rows)[:, len(rows) // 100 : len(rows) - len(rows) // 100]
        ranked = ranked[:, :: max(len(rows) // _QUANTILES, 1)]
        knees, gains = np.zeros((2, len(ranked)))
        for place, column in enumerate(ranked):
            if column[0] >= 0 and np.count_nonzero(np.diff(column)) >= _LEAST_DISTINCT:
                # Zero lies far from all amounts where it is rare, and near the small ones where it is not.
                knees[place] = knee = column[0] / 30 or np.quantile(column[column > 0], 0.25)
                logs = np.log(column + knee)
                gains[place] = np.log(column.std() / logs.std()) - logs.mean()
        gains[~np.isfinite(gains)] = 0
        return cls(np.where(gains > 0, knees, 0)) if gains.max() > _CLEAR_GAIN else None

    def apply(self, rows: Floats) -> Floats:
        knees = np.where(self.knees > 0, self.knees, 1)
        warped = np.abs(rows) + knees
        np.log(warped, out=warped)
        warped -= np.log(knees)
        np.copysign(warped, rows, out=warped)
        warped[:, self.knees == 0] = rows[:, self.knees == 0]
        return warped

    def undo(self, warped: Floats) -> Floats:
        sizes = self.knees * np.expm1(np.minimum(np.abs(warped), 300))
        return np.where(self.knees > 0, np.copysign(sizes, warped), warped)

    def steps(self, values: Floats, columns: Ints) -> Floats:
        """How much one unit of the scale is at these values."""
        return np.where(self.knees[columns] > 0, np.abs(values) + self.knees[columns], 1)
