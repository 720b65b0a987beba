"""Ctrl-C and SIGTERM, held back until the rows in hand are finished."""

import signal
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


class Interrupts:
    def __init__(self) -> None:
        self.received = False
        self._waiting = False
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                kind: signal.signal(kind, self._receive) for kind in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _receive(self, *_: object) -> None:
        # A second signal does not wait, in case the output is blocked.
        again, self.received = self.received, True
        if self._waiting or again:
            self._waiting = False
            raise KeyboardInterrupt

    def until_received(self, items: Iterator[Item]) -> Iterator[Item]:
        """The items, ending early if a signal comes while one is awaited or worked on."""
        while True:
            try:
                self._waiting = True
                item = None if self.received else next(items, None)
                self._waiting = False
            except KeyboardInterrupt:
                return
            if item is None:
                return
            yield item
            # Or it would be kept while the next is awaited.
            del item
