"""Where joblib runs many independent jobs: on this machine's cores, or on a Dask cluster."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import AbstractContextManager, contextmanager

from immuno_cli.errors import ImmunoError

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 30
_POLARS_THREADS = "POLARS_MAX_THREADS"


def workers(jobs: int, scheduler: str | None) -> AbstractContextManager[None]:
    return _local(jobs) if scheduler is None else _cluster(scheduler)


@contextmanager
def _local(jobs: int) -> Iterator[None]:
    from joblib import parallel_config

    # joblib holds each worker's BLAS to one thread, but knows nothing of Polars.
    threads = os.environ.get(_POLARS_THREADS, str(jobs))
    os.environ[_POLARS_THREADS] = "1" if jobs > 1 else threads
    try:
        with parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1):
            yield
    except BrokenExecutor:
        raise ImmunoError("a worker process died; if memory ran out, lower --jobs") from None
    finally:
        os.environ[_POLARS_THREADS] = threads


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from joblib import parallel_config

    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ImmunoError("--scheduler needs Dask; install immuno-cli with its [dask] extra") from None
    # The client logs tracebacks for the failures that get one line each below.
    for logger in ("distributed.client", "tornado.application"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise ImmunoError(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ImmunoError(f"the Dask cluster at {address} has no workers") from None
        try:
            with parallel_config("dask", n_jobs=-1):
                yield
        except KilledWorker:
            raise ImmunoError("every Dask worker that tried one of the jobs died; see their logs") from None
        except CancelledError:
            raise ImmunoError(f"the Dask cluster at {address} was lost before the work was done") from None
