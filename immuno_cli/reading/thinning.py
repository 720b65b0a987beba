"""An even sample of a stream of unknown length, in stretches of rows so that windows stay whole."""

from dataclasses import dataclass, field, replace

import numpy as np

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Floats, Ints, Mask
from immuno_cli.reading.blocks import Block

_GOLDEN = (5**0.5 - 1) / 2
_LEAST_STRETCHES = 4


@dataclass(frozen=True, eq=False)
class Piece:
    file: int
    block: Block
    # Each row's number in the whole input.
    numbers: Ints

    def __getitem__(self, rows: Ints) -> "Piece":
        block = self.block[rows]
        # Gathered text still points into its block. Adding nothing copies it, and lets the block go.
        return Piece(self.file, replace(block, records=block.records + ""), self.numbers[rows])


@dataclass
class Thinner:
    """Keeps a share of the stretches, and lowers it whenever they grow too large."""

    stretch: int
    keep_all: bool
    # Whether many rows will make one wide one.
    long: bool = False
    pieces: list[Piece] = field(default_factory=list)
    share: float = 1.0
    rows: int = 0
    text_bytes: int = 0

    def add(self, piece: Piece) -> None:
        self._keep(piece)
        while self._too_large(len(piece.block.names)):
            earlier = self.pieces
            self.pieces, self.rows, self.text_bytes = [], 0, 0
            self.share *= 0.8
            for old in earlier:
                self._keep(old)

    def _keep(self, piece: Piece) -> None:
        chosen = np.flatnonzero(is_kept(piece.numbers, self.stretch, self.share))
        if not len(chosen):
            return
        self.pieces.append(kept := piece[chosen])
        self.rows += len(chosen)
        self.text_bytes += int(kept.block.records.str.len_bytes().sum())

    def _too_large(self, width: int) -> bool:
        check_kept(self.rows, width, self.text_bytes, self.keep_all)
        cells = self.rows * width
        large = (
            cells > limits.FLEET_SAMPLE_CELLS
            if self.long
            else self.rows > limits.SAMPLE_ROWS or cells > limits.SAMPLE_CELLS
        )
        large = large or self.text_bytes > limits.SAMPLE_BYTES
        return large and not self.keep_all and self.rows > _LEAST_STRETCHES * self.stretch


def is_kept(numbers: Ints, stretch: int, share: Floats | float) -> Mask:
    # Steps of the golden ratio are even at every share, and fall in with no period of the data.
    return numbers // stretch * _GOLDEN % 1 < share


def check_kept(rows: int, width: int, text_bytes: int, keep_all: bool) -> None:
    if text_bytes > limits.KEPT_BYTES:
        raise ImmunoError(f"the rows that this job needs pass the limit of {limits.KEPT_BYTES >> 30} GiB")
    if keep_all and (rows > limits.WHOLE_ROWS or rows * width > limits.WHOLE_CELLS):
        raise ImmunoError(
            f"this job keeps every row, up to a limit of {limits.WHOLE_ROWS:,} rows "
            f"or {limits.WHOLE_CELLS:,} cells"
        )
