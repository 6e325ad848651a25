"""Tells profiler files by their first bytes, and sorts CSV files into sets. Loads no reader until one is needed."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import PurePath

from hipscope.tracer.readers.inputs import Input, Progress, ReadTask
from hipscope.tracer.readers.profilers.csv_header import CsvContent, Header, find_header, head_text
from hipscope.tracer.storage.part import Part

_SQLITE = b"SQLite format 3\0"
_JSON_KEYS = re.compile(r'"(?:rocprofiler-sdk-tool|traceEvents|deviceProperties)"\s*:|\A\[\s*\{[^{}]*"ph"\s*:')
_LONG_HEAD = 1 << 14
# The part of a name that differs within one set.
_ROLE_IN_NAME = re.compile(
    r"(?:kernel|memory_copy|memory_allocation|scratch_memory|domain|(?:hip|hsa|marker|rccl)(?:_api)?|hcc_ops|roctx)"
    r"_(?:trace|stats)|agent_info|counter_collection|^results(?=_)",
    re.I,
)
_EXTENSIONS = re.compile(r"(?:\.(?:[ct]sv|txt|gz|zst|xz|bz2))+$", re.I)


def profiler_tasks(inputs: Sequence[Input]) -> list[ReadTask]:
    """Tasks for those of `inputs` that are profiler files."""
    tasks = []
    headers: dict[Input, Header] = {}
    for file in inputs:
        if file.head.startswith(_SQLITE):
            tasks.append(ReadTask((file,), partial(_read, "database_files")))
            continue
        head = head_text(file.head)
        if _is_json_trace(head.lstrip()):
            tasks.append(ReadTask((file,), partial(_read, "json_files")))
        elif header := find_header(head):
            headers[file] = header
    has_trace = bool(tasks) or any(header.rows.is_trace for header in headers.values())
    return tasks + [ReadTask(files, partial(_read, "csv_files", beside_trace=has_trace)) for files in _sets(headers)]


def _read(module: str, inputs: tuple[Input, ...], part: Part, progress: Progress, **options: bool) -> None:
    import_module(f"{__package__}.{module}").read(inputs, part, progress, **options)


def _is_json_trace(head: str) -> bool:
    """A log can begin with JSON too, but that ends soon or is not valid."""
    if not head.startswith(("{", "[")):
        return False
    try:
        return bool(_JSON_KEYS.search(head, 0, json.JSONDecoder(strict=False).raw_decode(head)[1]))
    except json.JSONDecodeError as error:
        runs_on = error.pos >= len(head) - 32 or error.msg.startswith("Unterminated")
        return bool(_JSON_KEYS.search(head, 0, error.pos + 1)) or (runs_on and len(head) >= _LONG_HEAD)
    except (RecursionError, ValueError):
        return bool(_JSON_KEYS.search(head))


def _sets(headers: dict[Input, Header]) -> list[tuple[Input, ...]]:
    """Ids restart in each process, so files go together by folder and prefix. Renamed ones do if no kind repeats."""
    named: dict[tuple[PurePath, str | None], list[Input]] = defaultdict(list)
    for file in headers:
        path = PurePath(file.name)
        prefix, roles = _ROLE_IN_NAME.subn("", _EXTENSIONS.sub("", path.name))
        named[path.parent, prefix if roles else None].append(file)
    sets: list[tuple[Input, ...]] = []
    for (_, common), files in named.items():
        kinds = [headers[file].rows for file in files if headers[file].rows.is_trace]
        if common is not None:
            kinds = [kind for kind in kinds if kind is CsvContent.KERNELS]
        sets += [tuple(files)] if len(kinds) == len(set(kinds)) else [(file,) for file in files]
    return sets
