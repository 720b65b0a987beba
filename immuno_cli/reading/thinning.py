"""An even sample of a stream of unknown length, in stretches of rows so that windows stay whole."""

from dataclasses import dataclass, field, replace

import numpy as np

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.numeric.arrays import Ints
from immuno_cli.reading.blocks import Block

_GOLDEN = (5**0.5 - 1) / 2
_LEAST_STRETCHES = 4


@dataclass(frozen=True)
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
        # Steps of the golden ratio are even at every share, and fall in with no period of the data.
        chosen = np.flatnonzero(piece.numbers // self.stretch * _GOLDEN % 1 < self.share)
        if not len(chosen):
            return
        self.pieces.append(kept := piece[chosen])
        self.rows += len(chosen)
        self.text_bytes += int(kept.block.records.str.len_bytes().sum())

    def _too_large(self, width: int) -> bool:
        cells = self.rows * width
        if self.text_bytes > limits.KEPT_BYTES:
            raise ImmunoError(f"the rows that this job needs pass the limit of {limits.KEPT_BYTES >> 30} GiB")
        if not self.keep_all:
            large = self.rows > limits.SAMPLE_ROWS or cells > limits.SAMPLE_CELLS
            large = large or self.text_bytes > limits.SAMPLE_BYTES
            return large and self.rows > _LEAST_STRETCHES * self.stretch
        if self.rows > limits.WHOLE_ROWS or cells > limits.WHOLE_CELLS:
            raise ImmunoError(
                f"this job keeps every row, up to a limit of {limits.WHOLE_ROWS:,} rows "
                f"or {limits.WHOLE_CELLS:,} cells"
            )
        return False
