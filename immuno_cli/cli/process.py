"""The process as a whole: how it is set up, and how it ends."""

import atexit
import ctypes
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

# For glibc, by the number that mallopt takes and the name that worker processes read. With the thresholds,
# arrays reuse the pages of those before them, where fresh ones would take a tenth of the time.
_GLIBC = {
    (-8, "MALLOC_ARENA_MAX"): 1,
    (-3, "MALLOC_MMAP_THRESHOLD_"): 2**25,
    (-1, "MALLOC_TRIM_THRESHOLD_"): 2**27,
}


def tune() -> None:
    """Before the numeric libraries load and read these settings."""
    # Work is shared out by --jobs. BLAS threads on top would crowd the cores, and they slow start-up.
    for library in ("OPENBLAS", "MKL", "OMP"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # One memory arena for all threads, in Polars and in the C library, lowers the peak by a fifth.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for (number, name), value in _GLIBC.items():
            libc.mallopt(number, value)
            os.environ[name] = str(value)
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)


def run_and_leave(run: Callable[[], int]) -> NoReturn:
    """Exit with the status that `run` gives.

    Python would first take every module apart, a twentieth of a short run.
    """
    statuses: list[int] = []

    # It is called after the handlers that libraries register later, and so they can tidy up.
    @atexit.register
    def leave() -> None:
        with suppress(OSError, AttributeError, IndexError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(statuses[0])

    statuses.append(run())
    sys.exit(statuses[0])
