"""How far a number lies from what the rest of its row implies, in a table of amounts and categories.

A distance misses this where tails are heavy or categories differ: a price without its last digit, or a byte
count that is usual for another service, is close to other rows on the scale of the largest.
"""

from dataclasses import dataclass

import numpy as np

from immuno_cli.columns.schema import Schema
from immuno_cli.model.expectation import Expectation, least_variance
from immuno_cli.numeric.arrays import Floats, Ints, Mask, Rng, at_most, places_of
from immuno_cli.numeric.covariance import Covariance
from immuno_cli.numeric.scaling import Scaling
from immuno_cli.numeric.warp import Warp
from immuno_cli.stored import shaped, stored

NO_CONTEXT = -1
_MOST_ROWS, _MOST_INPUTS = 10_000, 400
# Rows with a number that is this many deviations off are left out of the next round.
_WRONG, _ROUNDS = 5, 3
# A category is a column's context if it accounts for this share of its variance.
_TELLING = 0.2
# The rows' worth of weight that the usual spread has beside a category's own.
_PRIOR_ROWS = 5
# In spreads. Normal noise passes it once in 50,000 rows.
_LEAST_LIMIT = 4.3
# Without a context, errors are those of unknown kinds of rows, and only a gross one says more than the
# detectors.
_UNSORTED = 2


@stored("relations")
@dataclass(frozen=True, eq=False)
class Relations:
    # Of one cluster, so that it is quick.
    expectation: Expectation
    # For each numeric column: the categorical one that says most of it, or NO_CONTEXT; and where its entries
    # start below. The first of those is for rows whose category is not known.
    contexts: Ints = shaped("numeric", kind="i")
    starts: Ints = shaped("numeric", kind="i")
    # For each entry: the usual error, and how far an error may lie below and above that.
    offsets: Floats = shaped("entries")
    limits: Floats = shaped("sides", "entries", finite=False)

    @classmethod
    def fit(
        cls, values: Floats, inputs: Floats, schema: Schema, rng: Rng, always: bool
    ) -> "Relations | None":
        """From rows as they came, and as complete inputs.

        Unless `always`, None for plain numbers, whose relations the detectors see.
        """
        rows, numeric = at_most(_MOST_ROWS, np.arange(len(values)), rng), ~schema.categorical[schema.sources]
        if not numeric.any() or len(numeric) > _MOST_INPUTS:
            return None
        values, inputs = values[rows], inputs[rows]
        warp = Warp.fit(inputs)
        if not warp and numeric.all() and not always:
            return None
        expectation, sound, worst = _without_wrong_rows(inputs, numeric, warp)
        points = expectation.scaled(inputs)
        errors, entries = np.asfortranarray(_errors(expectation, points)[:, numeric]), list[Floats]()
        sound_values, values = values[sound], np.asfortranarray(values)
        contexts = [_context(column, sound_values, schema) for column in points[sound][:, numeric].T]
        for column, own, context in zip(np.flatnonzero(~schema.categorical), errors.T, contexts, strict=True):
            known = ~np.isnan(values[:, column])
            count = 0 if context == NO_CONTEXT else len(schema.columns[context].categories)
            entries.append(
                _entries(
                    own[known],
                    _codes(values[known, context], count),
                    count,
                    sound[known],
                    worst[known] == len(entries),
                )
            )
        starts, table = np.cumsum([0, *(entry.shape[1] for entry in entries[:-1])]), np.hstack(entries)
        return cls(expectation, np.array(contexts), starts, table[0], table[1:])

    def measure(self, values: Floats, schema: Schema, least: float) -> Floats:
        """For each cell, its error as a share of the limit.

        Only a row's worst number has one, and only if it may be above `least`.
        """
        errors, entries = self._errors(values, schema)[1:]
        narrowest = np.minimum.reduceat(self.limits.min(axis=0), self.starts)
        rows = np.unique(places_of(np.abs(errors) > least * narrowest)[0])
        # One wrong cell makes those related to it seem wrong too, but always by fewer deviations.
        deviations = np.sqrt(self.expectation.within.inverse_diagonal)[~schema.categorical[schema.sources]]
        worst = np.abs(errors[rows] * deviations).argmax(axis=1)
        entries, errors = np.broadcast_to(entries, errors.shape)[rows, worst], errors[rows, worst]
        shares = np.zeros_like(values)
        shares[rows, np.flatnonzero(~schema.categorical)[worst]] = (
            np.abs(errors) / self.limits[(errors > 0).astype(int), entries]
        )
        return shares

    def expected(self, values: Floats, columns: Ints, schema: Schema) -> Floats:
        """What one numeric column of each row should read."""
        points, errors, _ = self._errors(values, schema)
        points[:, ~schema.categorical[schema.sources]] -= errors
        return self.expectation.unscaled(points)[np.arange(len(values)), schema.sources.searchsorted(columns)]

    def context_of(self, columns: Ints, schema: Schema) -> Ints:
        contexts = np.full(len(schema.columns), NO_CONTEXT)
        contexts[~schema.categorical] = self.contexts
        return contexts[columns]

    def _errors(self, values: Floats, schema: Schema) -> tuple[Floats, Floats, Ints]:
        """The rows' points, and for each number its error and its entry."""
        inputs = schema.inputs(values)
        if has_holes := np.isnan(inputs).any():
            holed, inputs = np.isnan(inputs).any(axis=1), inputs.copy()
            inputs[holed] = self.expectation.fill(inputs[holed])
        points, entries = self.expectation.scaled(inputs), self.starts
        errors = _errors(self.expectation, points)
        if schema.categorical.any():
            counts = np.diff(self.starts, append=len(self.offsets)) - 1
            entries = self.starts + _codes(values[:, self.contexts], counts)
            errors = errors[:, ~schema.categorical[schema.sources]]
        errors -= self.offsets[entries]
        if has_holes:
            errors[np.isnan(values[:, ~schema.categorical])] = 0
        return points, errors, entries


def _errors(expectation: Expectation, points: Floats) -> Floats:
    """Of each cell, from the value that the others imply."""
    precision = expectation.within.solve(np.eye(points.shape[1]))
    # In this order, the result is stored column by column.
    return ((precision / precision.diagonal()).T @ points.T).T


def _without_wrong_rows(inputs: Floats, numeric: Mask, warp: Warp | None) -> tuple[Expectation, Mask, Ints]:
    """One typo blurs a close relation enough to hide the next.

    Also gives the rows that are sound, and each row's worst number.
    """
    warped, sound = warp.apply(inputs) if warp else inputs, np.ones(len(inputs), bool)
    for _ in range(_ROUNDS):
        scaling = Scaling.fit(warped[sound])
        points = scaling.apply(warped)
        within = Covariance.fit(points[sound], least_variance(points))
        expectation = Expectation(scaling, within, np.zeros((1, len(numeric))), warp=warp)
        off = np.abs(_errors(expectation, points) * np.sqrt(within.inverse_diagonal))[:, numeric]
        most = off.max(axis=1)
        sound = most <= max(_WRONG, np.quantile(most, 0.95))
    return expectation, sound, off.argmax(axis=1)


def _codes(values: Floats, counts: Ints | int) -> Ints:
    """1 for the first of so many categories, and 0 for anything else."""
    return np.where((values >= 0) & (values < counts), values + 1, 0).astype(int)


def _context(column: Floats, values: Floats, schema: Schema) -> int:
    shares = {NO_CONTEXT: _TELLING}
    for context in np.flatnonzero(schema.categorical).tolist():
        codes = _codes(values[:, context], len(schema.columns[context].categories))
        sizes = np.bincount(codes)
        left = column - (np.bincount(codes, column) / np.maximum(sizes, 1))[codes]
        # Many categories account for some variance by chance.
        within = left @ left / max(len(column) - int(np.count_nonzero(sizes)), 1e-9)
        shares[context] = 1 - within / column.var() if column.var() > 0 else 0
    return max(shares, key=lambda context: shares[context])


def _entries(errors: Floats, codes: Ints, count: int, sound: Mask, is_worst: Mask) -> Floats:
    """A column's offsets, and its limits on each side.

    In a row that is not sound, only the worst error counts.
    """
    if not sound.any():
        return np.repeat([[0], [np.inf], [np.inf]], count + 1, axis=1)
    # A category that was left out as a whole is not wrong, but different.
    sizes = np.bincount(codes, minlength=count + 1)
    sound = sound | (2 * np.bincount(codes, sound, count + 1) < sizes)[codes]
    sizes = np.bincount(codes[sound], minlength=count + 1)
    offsets = np.bincount(codes[sound], errors[sound], count + 1) / np.maximum(sizes, 1)
    errors = errors - offsets[codes]
    squares, usual = (
        np.bincount(codes[sound], errors[sound] ** 2, count + 1),
        (errors[sound] ** 2).mean() + 1e-12,
    )
    spreads = np.sqrt((squares + _PRIOR_ROWS * usual) / (sizes + _PRIOR_ROWS))
    limits = (
        _limits((errors / spreads[codes])[sound | is_worst])[:, None] * spreads * (1 if count else _UNSORTED)
    )
    return np.vstack([offsets, np.where(sizes >= _PRIOR_ROWS, limits, np.inf)])


def _limits(errors: Floats) -> Floats:
    """Below and above. The tail is followed on: twice the ratio of what 1% of rows pass to what 5% do."""
    ranked, few = np.sort(errors), max(len(errors) // 100, 3)
    far, near = (
        np.array([-ranked[rank], ranked[-1 - rank]]) for rank in np.minimum([few, 5 * few], len(errors) // 2)
    )
    return np.maximum(far * (far / np.maximum(near, 0.1)) ** 2, _LEAST_LIMIT)
