"""Works on groups on a Dask cluster. Paths go out and findings come back: the workers read the files themselves."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hipscope.tracer.base.errors import HipscopeError, is_debugging
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.job.results import GroupResult, examine_group

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
_INSTALL = "The scheduler and every worker need the same hipscope, with its dask extra."


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise HipscopeError(
            "--scheduler needs Dask. Install hipscope with its dask extra: pip install 'hipscope[dask]', or in a "
            "checkout .venv/bin/pip install -e '.[dask]'. Without --scheduler, this machine does the work."
        ) from error
    if not is_debugging():  # it logs a traceback for a lost connection, which we put into words
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    client_type: Any = distributed.Client
    try:
        client = client_type(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise HipscopeError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`, and give the "
            "address that it prints, such as tcp://HOST:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (TimeoutError, distributed.exceptions.WorkerStartTimeoutError) as error:
            raise HipscopeError(f"The scheduler has no workers. Start some with: dask worker {address}") from error
        yield client


def on_cluster(client: Any, groups: Sequence[FileGroup], settings: Settings) -> Iterator[GroupResult]:
    """Yields each group's result as it is done. Dask gives a lost worker's groups to the others."""
    import distributed

    as_completed: Any = distributed.as_completed
    given = {client.submit(examine_group, group, settings, Path.cwd(), pure=False): group for group in groups}
    for future in as_completed(given, loop=client.loop):
        group = given.pop(future)
        try:
            result = future.result()
        except distributed.KilledWorker:
            result = GroupResult(group, failure="Every worker that tried it died, perhaps for lack of memory.")
        except (CancelledError, OSError) as error:
            raise HipscopeError("Lost the Dask scheduler. See its log, and run the check again.") from error
        except Exception as error:
            raise HipscopeError(f"The cluster could not do the work: {error!r}. {_INSTALL}") from error
        if result.failure:
            result = GroupResult(result.group, failure=f"On a worker: {result.failure}")
        yield result
