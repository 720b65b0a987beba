"""How the kinds that a taught model gives compare with the labels."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from immuno_cli import limits
from immuno_cli.jobs.fault_names import NORMAL, FaultNames
from immuno_cli.model.kinds import UNKNOWN
from immuno_cli.numeric.arrays import Ints, Mask

_OTHERS = "(other labels)"


class Confusion:
    """Counts, block by block, each pair of a label and what the model said."""

    def __init__(self, kinds: tuple[str, ...], normal_label: str | None) -> None:
        self._kinds, self._names = kinds, FaultNames(kinds, normal_label)
        self._counts: dict[str, Counter[str]] = {}

    def add(self, labels: pl.Series, normal: Mask, said: Ints) -> None:
        """`said` is an index into the kinds, one past the last for none of them, and -1 for no alarm."""
        words = (*self._kinds, UNKNOWN, NORMAL)
        frame = pl.DataFrame(
            {"label": labels, "code": self._names.codes(labels), "normal": normal, "said": said}
        )
        for label, code, is_normal, kind, count in (
            frame.group_by(frame.columns, maintain_order=True).len().rows()
        ):
            name = NORMAL if is_normal else self._kinds[code] if 0 <= code < len(self._kinds) else label
            if name not in (*self._counts, *words) and len(self._counts) >= limits.KINDS:
                name = _OTHERS
            self._counts.setdefault(name, Counter())[words[kind]] += count

    def figures(self) -> dict[str, Any]:
        """Taught faults come first, and normal rows last."""
        words = (*self._kinds, UNKNOWN, NORMAL)
        order = [*self._kinds, *sorted(self._counts.keys() - {*self._kinds, NORMAL}), NORMAL]
        counts = {name: self._counts[name] for name in order if name in self._counts}
        own = [(row[name], row.total() - row[NORMAL]) for name, row in counts.items() if name in self._kinds]
        right, alarms = np.sum([(0, 0), *own], axis=0).tolist()
        return {
            "right_kind": right / alarms if alarms else None,
            "confusion": {name: {word: row[word] for word in words} for name, row in counts.items()},
        }
