"""Threads change neither the order of the items, nor how many are held at once."""

import threading
import time
from itertools import count

import numpy as np
import pytest

from immuno_cli.side_by_side import side_by_side

THREADS = pytest.mark.parametrize("threads", [1, 2, 5])


@THREADS
def test_each_step_but_the_last_sees_the_items_in_order(threads):
    pauses, seen = np.random.default_rng(threads).random((3, 60)) / 1_000, [[], [], []]

    def step(number):
        return lambda item: (time.sleep(pauses[number, item]), seen[number].append(item), item)[-1]

    assert list(side_by_side(iter(range(60)), [step(0), step(1), step(2)], threads)) == list(range(60))
    assert seen[0] == seen[1] == sorted(seen[2]) == list(range(60))


def test_the_last_step_runs_in_all_threads_at_once():
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(side_by_side(iter(range(3)), [int, lambda item: meeting.wait()], 3)) == [0, 1, 2]


@THREADS
def test_a_slow_caller_holds_up_the_reading(threads):
    items = count()
    results = side_by_side(items, [int, int], threads)
    assert next(results) == 0
    time.sleep(0.05)
    results.close()
    assert next(items) <= threads + 1


@THREADS
@pytest.mark.parametrize("failing", range(3))
def test_an_error_comes_after_the_results_before_it(threads, failing):
    def step(number):
        return lambda item: item // (item != 7 or number != failing)

    taken = []
    with pytest.raises(ZeroDivisionError):
        taken.extend(side_by_side(map(step(0), range(20)), [step(1), step(2)], threads))
    assert taken == list(range(7))
