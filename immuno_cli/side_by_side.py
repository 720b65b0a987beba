"""Items that each pass through the same steps, in several threads at once."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import reduce
from typing import Any

Step = Callable[[Any], Any]


def side_by_side(items: Iterator[Any], steps: Sequence[Step], threads: int) -> Generator[Any, None, None]:
    """What the steps make of each item, in order. All steps but the last also see the items in order.

    One thread takes an item through all of them, so the item stays in one core's cache. The next item may be
    fetched before the first step is done with this one. No item may be None.
    """
    if threads == 1:
        yield from (reduce(lambda item, step: step(item), steps, item) for item in items)
        return
    line = _Line(items, steps, threads + 1)
    # Not a pool's threads: one that waits for a pipe must not keep the process alive.
    for _ in range(threads):
        threading.Thread(target=line.work, daemon=True).start()
    try:
        while True:
            yield line.outcomes.get().result()
            line.room.release()
    except _Ended:
        return
    finally:
        line.stop(threads)


class _Ended(Exception):
    pass


class _Line:
    def __init__(self, items: Iterator[Any], steps: Sequence[Step], room: int) -> None:
        self._items, self._steps, self._over = items, steps, False
        # One for fetching an item, and one for each step but the last.
        self._turns = [threading.Lock() for _ in steps]
        # For items that are in work, waiting or with the caller. That bounds the memory.
        self.room = threading.Semaphore(room)
        # After the last comes the error that ended the items, or _Ended.
        self.outcomes: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def work(self) -> None:
        while self.room.acquire() and not self._over:
            self._take_one(Future())

    def stop(self, threads: int) -> None:
        self._over = True
        self.room.release(threads)
        wait([self.outcomes.get() for _ in range(self.outcomes.qsize())])

    def _take_one(self, outcome: Future[Any]) -> None:
        try:
            outcome.set_result(self._steps[-1](self._in_order(outcome)))
        except BaseException as ending:
            self._over = True
            outcome.set_exception(ending)

    def _in_order(self, outcome: Future[Any]) -> Any:
        """A thread gives up one turn only once it has the next, so none can overtake it."""
        (held := self._turns[0]).acquire()
        try:
            try:
                item = next(self._items, None)
            finally:
                self.outcomes.put(outcome)
            if item is None or self._over:
                raise _Ended
            for turn, step in zip(self._turns[1:], self._steps, strict=False):
                turn.acquire()
                held.release()
                held = turn
                item = step(item)
            return item
        finally:
            held.release()
