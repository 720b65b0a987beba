"""Settings for the whole process, made before the numeric libraries load and read them."""

import ctypes
import gc
import os
import sys

# For Polars. One arena for all threads, here and in glibc, lowers the peak by a fifth. The rest has it keep
# less in reserve.
_JEMALLOC = "narenas:1,tcache_max:4096,dirty_decay_ms:200,muzzy_decay_ms:0"
# For glibc, by the number that mallopt takes and the name that worker processes read. With the thresholds,
# arrays reuse the pages of those before them. Mapping fresh pages makes a run a tenth slower.
_GLIBC = {
    (-8, "MALLOC_ARENA_MAX"): 1,
    (-3, "MALLOC_MMAP_THRESHOLD_"): 2**25,
    (-1, "MALLOC_TRIM_THRESHOLD_"): 2**27,
}


def tune() -> None:
    # Work is shared out by --jobs. BLAS threads on top would crowd the cores, and they slow start-up.
    for library in ("OPENBLAS", "MKL", "OMP"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # Set in any case: a caller that has imported Polars hands down the values of that.
    os.environ["_RJEM_MALLOC_CONF"] = _JEMALLOC
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        for (number, name), value in _GLIBC.items():
            libc.mallopt(number, value)
            os.environ[name] = str(value)
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
