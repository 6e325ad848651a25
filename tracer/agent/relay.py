"""A signal that is meant for the run goes to the program, and hipscope lives on to finish the capture."""

import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LATE_SIGNAL_S = 1.0
"""A signal this soon after the program's end was meant for it: `timeout` sends two, and Slurm one to each process."""
_SI_KERNEL = 0x80


class SignalRelay:
    """Holds signals until `started`, and passes them on until `ended`. A later one raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self._program: subprocess.Popen[bytes] | None = None
        self._held: list[int] = []
        self._ended_s: float | None = None
        self._keys: list[signal.Signals] = []
        self._sorter = threading.Thread(target=self._sort_keys, daemon=True)

    @contextmanager
    def installed(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        # One that is ignored, as under nohup, stays so for the program.
        heeded = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
        before = {number: signal.signal(number, self._on_signal) for number in heeded}
        self._keys = [number for number in (signal.SIGINT, signal.SIGQUIT) if number in before]
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def started(self, program: subprocess.Popen[bytes]) -> None:
        """Call it before starting any thread, or that may take the signals that `_sort_keys` waits for."""
        self._program = program
        for number in self._held:
            program.send_signal(number)
        if self._keys:
            signal.pthread_sigmask(signal.SIG_BLOCK, self._keys)
            self._sorter.start()

    def _sort_keys(self) -> None:
        """The terminal has sent its signals to the program too, and a second Ctrl-C often means "stop at once"."""
        while (sent := signal.sigwaitinfo(self._keys)) and self._ended_s is None:
            if sent.si_code != _SI_KERNEL and self._program:
                self._program.send_signal(sent.si_signo)

    def ended(self) -> None:
        self._ended_s = self._ended_s or time.monotonic()
        if self._sorter.ident and self._sorter.is_alive():
            with suppress(ProcessLookupError):
                signal.pthread_kill(self._sorter.ident, self._keys[0])
            self._sorter.join()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._keys)

    def _on_signal(self, number: int, _frame: object) -> None:
        if self._program is None:
            self._held.append(number)
        elif self._ended_s is None:
            self._program.send_signal(number)
        elif number not in (signal.SIGUSR1, signal.SIGUSR2) and time.monotonic() - self._ended_s >= LATE_SIGNAL_S:
            raise KeyboardInterrupt
