"""Settings for the whole process, made before the numeric libraries load and read them."""

import ctypes
import gc
import os
import sys

_GLIBC_ARENA_MAX = -8


def tune() -> None:
    # Work is shared out by --jobs. BLAS threads on top would crowd the cores, and they slow start-up.
    for library in ("OPENBLAS", "MKL", "OMP"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # One memory arena for all threads, in Polars and in the C library, lowers the peak by a fifth.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_GLIBC_ARENA_MAX, 1)
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
