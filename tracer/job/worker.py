"""Prepares a worker process. It must not import polars, which sizes its thread pool once."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading


def prepare(threads: int, scratch: str) -> None:
    """Temporary files go under `scratch`, which the parent removes however the worker ends."""
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    gc.set_threshold(100_000)  # as in the command itself: rows are many, and seldom in cycles
    tempfile.tempdir = scratch
    sys.stdout = sys.stderr  # what a plugin prints must not end up in the report
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # ends it without a traceback
    threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True).start()


def _end_with_parent(scratch: str) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)
