"""What a runtime log says about its process and devices, in passing."""

import re
from collections import defaultdict

import polars as pl

from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.tables.shows import Shows

_FACTS = {
    "process": pl.Int64,
    "line": pl.Int64,
    "log_level": pl.Int64,
    "hip_version": pl.String,
    "prefix_style": pl.String,
    "shader_line": pl.Int64,
    "graph_launch_line": pl.Int64,
}
_DEVICES = {"process": pl.Int64, "device": pl.Int64, "arch": pl.String, "line": pl.Int64}
_STYLES = (
    ("6.4", re.compile(r"tid: 0x")),
    ("6.3", re.compile(r"tid: [0-9a-f]{8}")),
    ("5.7", re.compile(r"\[pid:.*tid:0x")),
    ("5.0", re.compile(r": \[tid:")),
    ("4.5", re.compile(r"\[[0-9a-f]{8}")),
)
_GFX = re.compile(r"Gfx Major/Minor/Stepping: (\d{1,2})/(\d{1,2})/(\d{1,2})")
_VERSION = re.compile(r"HIP Version: (\d+\.\d+(?:\.\d+)?)")
_START = re.compile(r"Initi?alizing (?:HSA|runtime) stack")
_WORKER_THREAD = "Direct Dispatch: 0"
_TELLING = f"^Gfx Major/|^HIP Version: |^{_START.pattern}|{_WORKER_THREAD}$"
_HIGHEST_LEVEL = 5


class Facts:
    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._started: set[int] = set()
        self._processes: defaultdict[int, dict[str, int | str]] = defaultdict(dict)
        self._devices: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)

    def note_senders(self, first_lines: pl.DataFrame) -> None:
        for process, line, head, who, level in first_lines.select("process", "line", "head", "who", "level").rows():
            facts = self._processes[process]
            facts.setdefault("line", line)
            facts["log_level"] = max(int(facts.get("log_level", 0)), int(level))
            self._source.declare([process], Shows.ERRORS | (Shows.FULL_LOG if level >= _HIGHEST_LEVEL else 0))
            if style := _style(head, who or ""):
                facts["prefix_style"] = style

    def note_calls(self, entries: pl.DataFrame) -> None:
        """The runtime logs all calls or none. Where it hides the kernels, each launch stands for one."""
        self._source.declare(entries["process"].unique(), Shows.CALLS | Shows.CALL_TIMES | Shows.KERNELS)

    def note_source_line(self, name: str, lines: pl.DataFrame) -> None:
        """Where in the runtime's source these lines were printed, which hints at the release."""
        if not lines.is_empty():
            for process, head in lines.select("process", "head").unique("process").rows():
                self._processes[process][name] = int(head.split(":")[3][:9])

    def note_messages(self, messages: pl.DataFrame) -> None:
        telling = messages.filter(pl.col("text").str.contains(_TELLING), ~pl.col("torn"))
        for process, line, text in telling.select("process", "line", "text").iter_rows():
            if version := _VERSION.match(text):
                self._processes[process]["hip_version"] = version[1]
            elif _START.match(text):
                self._source.declare([process], Shows.SEVERAL_RUNS if process in self._started else Shows.START)
                self._started.add(process)
            elif text.endswith(_WORKER_THREAD):
                self._source.declare([process], Shows.KERNELS_APART)
            elif gfx := _GFX.match(text):
                major, minor, stepping = map(int, gfx.groups())
                self._devices[process].append((f"gfx{major}{minor:x}{stepping:x}", line))

    def processes(self) -> pl.DataFrame:
        return pl.DataFrame([{"process": process, **facts} for process, facts in self._processes.items()], _FACTS)

    def devices(self) -> pl.DataFrame:
        rows = [(process, i, *device) for process, seen in self._devices.items() for i, device in enumerate(seen)]
        return pl.DataFrame(rows, _DEVICES, orient="row")


def _style(head: str, who: str) -> str | None:
    """The first release that spells its prefix this way."""
    if head.endswith("d"):  # a stray letter after the time
        return "6.3"
    return next((style for style, pattern in _STYLES if pattern.search(who)), None)
