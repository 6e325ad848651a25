"""Finds the header of a profiler's CSV file, however a spreadsheet has spelled it."""

import re
from dataclasses import dataclass
from enum import Enum

from hipscope.tracer.readers.text.decoding import as_utf8
from hipscope.tracer.rocm.log_prefix import find_prefix

_MOST_TITLE_LINES = 20
# Each column's spellings in rocprofv3, v2, v1 and rocprofiler-compute, in lower case and without punctuation.
_SPELLINGS = {
    "symbol": "kernelname",
    "name": "function name",
    "start_ns": "starttimestamp beginns",
    "end_ns": "endtimestamp stoptimestamp endns",
    "issued_ns": "dispatchns",
    "pid": "processid pid",
    "thread": "threadid tid",
    "correlation": "correlationid",
    "sequence": "dispatchid index",
    "agent": "agentid gpuid devid",
    "queue": "queueid",
    "stream": "streamid",
    "shared_bytes": "ldsblocksize groupsegmentsize ldsperworkgroup lds",
    "scratch_bytes": "scratchsize privatesegmentsize scratchperworkitem scr",
    "items_x": "gridsizex gridsize grd",
    "items_y": "gridsizey",
    "items_z": "gridsizez",
    "block_x": "workgroupsizex workgroupsize wgr",
    "block_y": "workgroupsizey",
    "block_z": "workgroupsizez",
    "src_agent": "sourceagentid",
    "dst_agent": "destinationagentid",
    "size_bytes": "allocationsize bytes",
    "node": "logicalnodeid",
    "product": "productname",
    "compute_units": "cucount",
    "max_threads_per_block": "workgroupmaxsize",
    "lds_kib": "ldssizeinkb",
    **{name: name for name in ("kind", "domain", "operation", "direction", "address", "args", "agenttype")},
    **{name: name for name in ("countername", "allocflags", "totaldurationns")},
}
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings.split()}


class CsvContent(Enum):
    """What a file's rows are, by the columns that tell. The first that fits counts."""

    STATISTICS = "name totaldurationns"
    AGENTS = "node agenttype"
    SCRATCH = "operation allocflags"
    COUNTERS = "symbol countername sequence"
    OPERATIONS = "domain operation start_ns end_ns"
    CALLS = "domain name start_ns end_ns"
    COPIES = "direction start_ns end_ns"
    MEMORY = "operation address start_ns"
    KERNELS = "symbol queue | symbol start_ns end_ns"
    INCOMPLETE = "correlation start_ns | issued_ns start_ns"

    @property
    def is_trace(self) -> bool:
        return self not in (CsvContent.STATISTICS, CsvContent.AGENTS, CsvContent.SCRATCH, CsvContent.INCOMPLETE)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    width: int
    columns: dict[str, int]
    """The position of each column that is understood."""
    rows: CsvContent
    tool: str


def column_name(spelling: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[^a-z0-9]", "", spelling.lower()))


def head_text(head: bytes) -> str:
    return b"".join(as_utf8([head], head)).decode("utf-8", "replace")


def find_header(head: str) -> Header | None:
    if find_prefix(head):
        return None
    for number, line in enumerate(head.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES], 1):
        separator = max(",;\t|", key=line.count)
        if line.count(separator) < 2:
            continue
        fields = line.rstrip().rstrip(separator).split(separator)
        named = reversed(list(enumerate(map(column_name, fields))))
        columns = {name: position for position, name in named if name}
        for rows in CsvContent:
            if any(columns.keys() >= set(telling.split()) for telling in rows.value.split("|")):
                return Header(number, separator, len(fields), columns, rows, _tool(columns, line))
    return None


def _tool(columns: dict[str, int], line: str) -> str:
    if "issued_ns" in columns or "queue-index" in line:
        return "rocprof v1"
    is_v3 = columns.keys() & {"kind", "countername", "node"} or columns.keys() >= {"domain", "pid"}
    return "rocprofv3" if is_v3 else "profiler" if "totaldurationns" in columns else "rocprof v2"
