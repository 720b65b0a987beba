"""An even sample of each group of a fleet, in stretches of its own rows."""

from dataclasses import dataclass, field

import numpy as np

from immuno_cli import limits
from immuno_cli.columns.fleets import check_groups
from immuno_cli.columns.groups import groups_of
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.thinning import Piece, check_kept, is_kept


@dataclass(frozen=True, eq=False)
class _Kept:
    piece: Piece
    groups: Ints
    # Each row's number within its group.
    numbers: Ints

    def __getitem__(self, rows: Ints) -> "_Kept":
        return _Kept(self.piece[rows], self.groups[rows], self.numbers[rows])


@dataclass
class GroupThinner:
    """The largest groups give way first, so a small one keeps all of its rows."""

    columns: tuple[str, ...]
    stretch: int
    keep_all: bool
    _kept: list[_Kept] = field(default_factory=list)
    _codes: dict[str, int] = field(default_factory=dict)
    # For each group.
    _counts: Ints = field(default_factory=lambda: np.zeros(0, int))
    _shares: Floats = field(default_factory=lambda: np.zeros(0))
    _rows: int = 0
    _text_bytes: int = 0

    @property
    def pieces(self) -> list[Piece]:
        return [kept.piece for kept in self._kept]

    @property
    def counts(self) -> dict[str | None, int]:
        return dict(zip(self._codes, self._counts.tolist(), strict=True))

    @property
    def breaks(self) -> Mask:
        groups, numbers = (
            np.concatenate([getattr(kept, name) for kept in self._kept]) for name in ("groups", "numbers")
        )
        order, breaks = np.argsort(groups, kind="stable"), np.empty(len(groups), bool)
        breaks[order] = (np.diff(numbers[order], prepend=-2) != 1) | (np.diff(groups[order], prepend=-1) != 0)
        return breaks

    def add(self, piece: Piece, wanted: Ints) -> None:
        """Only the wanted rows are kept, but all are counted."""
        groups = groups_of(piece.block, self.columns)
        codes = np.array([self._codes.setdefault(name, len(self._codes)) for name in groups.names])[
            groups.codes
        ]
        new = len(self._codes) - len(self._counts)
        self._counts, self._shares = (
            np.append(self._counts, np.zeros(new, int)),
            np.append(self._shares, np.ones(new)),
        )
        order, ranks = np.argsort(codes, kind="stable"), np.empty(len(codes), int)
        ranks[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
        numbers = self._counts[codes] + ranks + piece.file
        self._counts += np.bincount(codes, minlength=len(self._counts))
        if len(self._codes) > limits.GROUPS:
            check_groups(len(self._codes), int(self._counts.sum()), self.columns)
        self._keep(_Kept(piece, codes, numbers), wanted)
        width = len(piece.block.names)
        check_kept(self._rows, width, self._text_bytes, self.keep_all)
        while not self.keep_all and (crowded := self._crowded(width)).any():
            earlier, self._kept, self._rows, self._text_bytes = self._kept, [], 0, 0
            self._shares[crowded] *= 0.8
            for old in earlier:
                self._keep(old, np.arange(len(old.groups)))

    def _keep(self, rows: _Kept, wanted: Ints) -> None:
        chosen = wanted[is_kept(rows.numbers[wanted], self.stretch, self._shares[rows.groups[wanted]])]
        if len(chosen):
            self._kept.append(kept := rows[chosen])
            self._rows += len(chosen)
            self._text_bytes += int(kept.piece.block.records.str.len_bytes().sum())

    def _crowded(self, width: int) -> Mask:
        sizes = self._counts * self._shares
        most = min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // width)
        if self._rows * width > limits.FLEET_SAMPLE_CELLS or self._text_bytes > 2 * limits.SAMPLE_BYTES:
            most = min(most, 0.8 * sizes.max())
        return sizes > max(most, self.stretch)
