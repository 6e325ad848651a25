"""Listens for the recorded processes, each of which has a thread here."""

import os
import secrets
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.tracer.base.errors import is_debugging

_CREDENTIALS = struct.Struct("iII")
_NOT_ASKED = "No values were taken: the library recorded no launch, copy or fill."


class ValueServer:
    """Its socket has no file, and answers only this user's processes."""

    def __init__(self, folder: Path, options: ValueOptions) -> None:
        self._folder, self._options = folder, options
        self.name = f"hipscope-{secrets.token_hex(16)}"
        self._notices: list[str] = []
        self._was_asked = False
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self.name}")
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> list[str]:
        """Returns what the user should know."""
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        return list(self._notices) or [_NOT_ASKED] * (not self._was_asked)

    def _accept(self) -> None:
        with suppress(OSError):  # it was closed
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, line: socket.socket) -> None:
        """Once the line is closed, the process goes on without values."""
        with line, line.makefile("rb") as records, suppress(ConnectionError):
            pid, user, _ = _CREDENTIALS.unpack(
                line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            )
            if user != os.geteuid():
                return
            from hipscope.tracer.agent.values.planner import plans  # this loads polars

            try:
                for plan in plans(records, self._folder, self._options):
                    self._was_asked = True
                    line.sendall(plan)
            except ConnectionError:
                raise
            except Exception as error:
                if is_debugging():
                    raise
                self._notices.append(f"Values of process {pid} were not taken to its end. Please report: {error!r}")
