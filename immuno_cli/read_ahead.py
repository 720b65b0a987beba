"""An iterator that a thread runs ahead of its user.

That overlaps reading with work, and is the portable way to ask whether a pipe has more.
"""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


class ReadAhead(Generic[Item]):
    def __init__(self, items: Iterator[Item], most: int) -> None:
        self._items = items
        # After the last item comes the error that ended them, or StopIteration.
        self._waiting: queue.Queue[Item | BaseException] = queue.Queue(most)
        self._peeked: list[Item | BaseException] = []
        self._abandoned = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned = True
        while not self._waiting.empty():
            self._waiting.get()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        item = self._peeked.pop() if self._peeked else self._waiting.get()
        if isinstance(item, BaseException):
            raise item
        return item

    def has_more(self, seconds: float) -> bool:
        """Whether another item comes within this time."""
        return not self.is_silent(seconds) and not isinstance(self._peeked[0], BaseException)

    def is_silent(self, seconds: float) -> bool:
        """Whether neither an item nor the end comes within this time."""
        with suppress(queue.Empty):
            self._peeked = self._peeked or [
                self._waiting.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
            ]
        return not self._peeked

    def _run(self) -> None:
        try:
            while not self._abandoned:
                self._waiting.put(next(self._items))
        except BaseException as ending:
            self._waiting.put(ending)
