"""Settings for the whole process, made before the numeric libraries load and read them."""

import ctypes
import gc
import os
import sys

# For glibc's mallopt: M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD. With the last two, a block's arrays
# reuse the pages of those before them, where fresh ones would take a tenth of the time.
_GLIBC = {-8: 1, -3: 2**25, -1: 2**27}


def tune() -> None:
    # Work is shared out by --jobs. BLAS threads on top would crowd the cores, and they slow start-up.
    for library in ("OPENBLAS", "MKL", "OMP"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # One memory arena for all threads, in Polars and in the C library, lowers the peak by a fifth.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for setting, value in _GLIBC.items():
            libc.mallopt(setting, value)
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
