"""Runs a command in a child process, so that running out of memory can be told in one line.

polars aborts when an allocation fails, and the kernel's own remedy is SIGKILL. Neither can be caught from within.
"""

import ctypes
import os
import re
import signal
import sys
from collections.abc import Callable
from types import FrameType

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FAILED_ALLOCATION = re.compile(rb"memory allocation of \d+ bytes failed")
_ALLOCATORS_COMPLAINT = re.compile(rb"<jemalloc>.*\n")
_PR_SET_PDEATHSIG = 1
_MFD_CLOEXEC = 1


def supervised(work: Callable[[], int]) -> int:
    """The exit status of `work`, in the child and then in the parent. Raises `MemoryError` if the child ran out."""
    sys.stdout.flush()
    native_errors = ctypes.CDLL(None).memfd_create(b"stderr", _MFD_CLOEXEC)  # conda's Python lacks it in `os`
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    if (child := os.fork()) == 0:
        _prepare_child(native_errors)
        return work()
    for number in _FORWARDED:
        signal.signal(number, lambda number, _frame: os.kill(child, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # while it is unreaped, a late signal is harmless
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    said = os.pread(native_errors, os.fstat(native_errors).st_size, 0)
    if status == -signal.SIGKILL or (status < 0 and _FAILED_ALLOCATION.search(said)):
        raise MemoryError
    sys.stderr.buffer.write(_ALLOCATORS_COMPLAINT.sub(b"", said))
    return status if status >= 0 else 128 - status


def _prepare_child(native_errors: int) -> None:
    """Python keeps the real stderr. What libraries write to descriptor 2 is held back for the parent to judge."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    sys.stderr = os.fdopen(
        os.dup(sys.stderr.fileno()), "w", buffering=1, encoding=sys.stderr.encoding, errors="replace"
    )
    os.dup2(native_errors, 2)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt_once)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)


def _interrupt_once(_number: int, _frame: FrameType | None) -> None:
    """Ctrl-C arrives twice, from the terminal and from the parent, and the second must not cut the tidying short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt
