"""Prepares a worker process. It must not import polars, which sizes its thread pool once."""

import multiprocessing
import os
import signal
import sys
import threading


def prepare(threads: int) -> None:
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    sys.stdout = sys.stderr  # what a plugin prints must not end up in the report
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())  # without a traceback, and with temporary files removed
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
