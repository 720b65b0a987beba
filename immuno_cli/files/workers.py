"""Where joblib runs many independent jobs: on this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from immuno_cli.errors import ImmunoError

_CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int, scheduler: str | None) -> Iterator[None]:
    from joblib import parallel_config

    if scheduler is None:
        with parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImmunoError("--scheduler needs Dask; install immuno-cli with its [dask] extra") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise ImmunoError(f"no Dask scheduler answers at {scheduler}") from None
    with client, parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=3 * _CONNECT_SECONDS):
        yield
