"""The agent's records of a process as a whole. They are few, so they are read one by one.

start, rank, version, device    what it is and what it runs on
variable, runtime, layer, count, unknown    how it was recorded; these stay in the source
fallback                        why the runtime's log stands in for records of its calls
unhooked                        a framework, and why its hook is off
unseen, resume                  a kernel came from no recorded call; --keep-last has cut what came before
code, line                      the module and offset of an address; its source line
crash, frame                    a fatal signal, and the stack
exit, end                       its status, as it saw that itself and as the launcher did
cut                             why the recording stops before the process did
"""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from hipscope.tracer.rocm.kernel_names import readable

# By their numbers on Linux, which are not those of every machine that opens a capture.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNAL_NAMES = dict(enumerate((f"SIG{name}" for name in _SIGNALS.split()), 1))
_LOG_LACKS = "It has no call sites, GPU times or code."
_WITHOUT_HOOK = "The program ran on, and the report lacks what that hook gives."
_UNSEEN = (
    "Some kernels came from calls that went round the preloaded library, as those of a library opened with "
    "RTLD_DEEPBIND do. Record with --layer logs to see them."
)
_DEVICE_NUMBERS = ("compute_units", "memory_bytes", "max_threads_per_block", "max_shared_bytes")


def _integer(text: str | None, base: int = 10) -> int | None:
    """As the tables hold it: signed, in 64 bits."""
    if text is None or not re.fullmatch(r"[0-9a-f]{1,16}" if base == 16 else r"[0-9]{1,18}", text):
        return None
    return (int(text, base) + 2**63) % 2**64 - 2**63


@dataclass
class _Crash:
    line: int
    signal: int | None
    address: int | None
    is_fatal: bool
    frames: list[tuple[int, str]] = field(default_factory=list)


@dataclass
class ProcessFacts:
    last_work_line: int = 0
    devices: list[dict[str, Any]] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    _facts: dict[str, Any] = field(default_factory=dict)
    _places: dict[int, str] = field(default_factory=dict)
    _crashes: list[_Crash] = field(default_factory=list)
    _exit_line: int = 0
    _status: int | None = None
    _signal: int | None = None

    def note(self, line: int, pid: str, kind: str, fields: str) -> None:
        head, _, text = fields.partition(" text=")
        values = dict(pair.partition("=")[::2] for pair in head.split())
        self._facts.setdefault("pid", _integer(pid) or None)
        if kind in ("code", "frame", "line"):
            self._note_place(kind, values, text)
        elif kind in ("crash", "exit", "end"):
            self._note_ending(line, kind, values)
        elif kind == "start":
            self._facts["command"] = text
        elif kind == "version":
            self._facts["hip_version"] = text
        elif kind == "rank":
            self._facts["rank"] = _integer(values.get("number"))
        elif kind == "device":
            numbers = {name: _integer(values.get(name)) for name in _DEVICE_NUMBERS}
            identity = {"device": _integer(values.get("number")), "arch": values.get("arch"), "name": text}
            self.devices.append(numbers | identity | {"line": line})
        elif kind == "fallback":
            self.damage.append(f"The runtime's log stands in for a record of its calls, because {text}. {_LOG_LACKS}")
        elif kind == "unhooked":
            hook, _, why = text.partition(": ")
            self.damage.append(f"The hook for {hook} is off, because {why.rstrip('.')}. {_WITHOUT_HOOK}")
        elif kind == "unseen":
            self.damage.append(_UNSEEN)
        elif kind == "cut":
            self._facts["is_cut"] = True
            self.damage.append(f"Recording stopped at line {line:,} ({text}), and the program went on.")

    def _note_place(self, kind: str, values: dict[str, str], text: str) -> None:
        if (at := _integer(values.get("at"), 16)) is None:
            return
        if kind == "line":
            self._places[at] = text
        else:
            self._places.setdefault(at, f"{PurePosixPath(text).name}+0x{values.get('offset')}".removeprefix("+"))
        if kind == "frame" and self._crashes:
            self._crashes[-1].frames.append((at, readable(values.get("symbol", ""))))

    def _note_ending(self, line: int, kind: str, values: dict[str, str]) -> None:
        signal = _integer(values.get("signal"))
        if kind == "crash":
            self._crashes.append(_Crash(line, signal, _integer(values.get("address"), 16), values.get("fatal") == "1"))
            return
        self._status, self._signal = _integer(values.get("status")), signal
        if kind == "exit" or signal is None:
            self._exit_line = line

    def sites(self) -> list[dict[str, Any]]:
        return [{"at": at, "site": site} for at, site in self._places.items()]

    def row(self) -> dict[str, Any]:
        """A signal that work or an exit followed was handled. Of the rest, the first is the cause."""
        crashes = [crash for crash in self._crashes if crash.line > max(self.last_work_line, self._exit_line)]
        if not crashes:  # other threads may go on for a moment after a crash
            crashes = [crash for crash in self._crashes[-1:] if crash.is_fatal or crash.signal == self._signal]
        signal = self._signal or (crashes[-1].signal if crashes else None)
        if signal is None:
            return self._facts | {
                "ending": "unknown" if self._status is None else "exited",
                "exit_status": self._status,
            }
        row = self._facts | {"ending": "signalled", "signal": _SIGNAL_NAMES.get(signal, f"signal {signal}")}
        if crashes and signal in (crashes[0].signal, crashes[-1].signal):
            frames = (f"{self._places[at]} {symbol}".strip() for at, symbol in crashes[0].frames)
            row |= {"crash_address": crashes[0].address, "stack": "\n".join(frames), "crash_line": crashes[0].line}
        return row
