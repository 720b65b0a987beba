"""How far a source has been read, and all that is needed to go on from there."""

import hashlib
from dataclasses import dataclass, field

from immuno_cli.columns.decimals import DecimalMark
from immuno_cli.reading.layout import Layout

EDGE_BYTES = 4096


@dataclass
class Position:
    offset: int = 0
    line: int = 1
    layout: Layout | None = None
    decimal: DecimalMark = field(default_factory=DecimalMark)
    # The first and the last bytes read, by which the same file is known again.
    head: bytes = b""
    tail: bytes = b""

    def advance(self, data: bytes | memoryview) -> None:
        self.offset += len(data)
        self.head += data[: EDGE_BYTES - len(self.head)]
        self.tail = (self.tail + data[-EDGE_BYTES:])[-EDGE_BYTES:]

    def fingerprint(self) -> str:
        return hashlib.sha256(self.head + self.tail).hexdigest()
