"""A signal that is meant for the run goes to the program, and hipscope lives on to finish the capture."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LATE_SIGNAL_S = 1.0
"""A signal this soon after the program's end was meant for it: `timeout` sends two, and Slurm one to each process."""


class SignalRelay:
    """Holds signals until `started`, and passes them on until `ended`. A later one raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self._program: subprocess.Popen[bytes] | None = None
        self._held: list[int] = []
        self._ended_s: float | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        # One that is ignored, as under nohup, stays so for the program.
        heeded = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
        before = {number: signal.signal(number, self._on_signal) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def started(self, program: subprocess.Popen[bytes]) -> None:
        self._program = program
        for number in self._held:
            program.send_signal(number)

    def ended(self) -> None:
        self._ended_s = self._ended_s or time.monotonic()

    def _on_signal(self, number: int, _frame: object) -> None:
        if self._program is None:
            self._held.append(number)
        elif self._ended_s is None:
            if not _came_from_terminal(number):
                self._program.send_signal(number)
        elif number not in (signal.SIGUSR1, signal.SIGUSR2) and time.monotonic() - self._ended_s >= LATE_SIGNAL_S:
            raise KeyboardInterrupt


def _came_from_terminal(number: int) -> bool:
    """The program has then had it too, and a second Ctrl-C often means "stop at once"."""
    if number in (signal.SIGINT, signal.SIGQUIT):
        with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
