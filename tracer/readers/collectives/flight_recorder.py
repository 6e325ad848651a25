"""Reads a dump of PyTorch's flight recorder: one rank's latest collectives, as a pickle or as JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from math import prod
from pathlib import PurePath
from typing import Any

import polars as pl

from hipscope.tracer.base.encodings import encoding_of
from hipscope.tracer.base.ranks import rank_in_name
from hipscope.tracer.readers.collectives import plain_pickle
from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.rocm.collectives import (
    DEFAULT_GROUP,
    TORCH_TYPES,
    TRANSFERS,
    TYPE_BYTES,
    Operation,
    group_name,
    is_programs_own,
    operation_of,
)
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES, Change, State, Witness
from hipscope.tracer.tables.events import PROCESSES
from hipscope.tracer.tables.schema import Table

LARGEST_DUMP_BYTES = 64 << 20
_PICKLE = rb"\x80[\x02-\x05]"
_JSON = r'\s*\{\s*"(?:version|comm_lib_version|nccl_version|entries|pg_config|pg_status|nccl_comm_state)"\s*:'
_RANK_IN_NAME = re.compile(r"(?<!\d)(\d{1,6})(?:\.(?:json|pkl|pickle|gz|zst|xz|bz2))*$", re.I)
_PEERS = re.compile(r" (\d{1,9})(?:->|<-)(\d{1,9})$")
_MOST_FRAMES = 64
_MOST_TENSORS, _MOST_AXES = 64, 16
_LONGEST_TEXT = 300
_UNEVEN = (Operation.ALL_TO_ALL, Operation.UNEVEN_ALL_TO_ALL, Operation.GATHER, Operation.SCATTER)
_Row = dict[str, Any]


class _UnreadableError(Exception):
    pass


def is_dump(head: bytes) -> bool:
    if re.match(_PICKLE, head):
        return b"profiling_name" in head or b"pg_config" in head
    start = head[:256].decode(encoding_of(head), "replace")
    return bool(re.match(_JSON, start) and re.search('"(?:collective_seq_id|pg_config)"', _text(head)))


def rank_of_dump(name: str) -> int | None:
    """A dump does not hold its rank. PyTorch ends the file's name with it."""
    found = _RANK_IN_NAME.search(PurePath(name).name)
    return int(found[1]) if found else rank_in_name(name)


def read_dump(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    source = part.sources[part.add_source(file.name, "PyTorch flight recorder", has_lines=False)]
    rank = rank_of_dump(file.name)

    def add(table: Table, rows: list[_Row]) -> None:
        same = {"process": pl.lit(0), "source": pl.lit(0), "witness": pl.lit(Witness.DUMP.value)}
        part.add(table, pl.DataFrame(rows, table.recorded_schema).with_columns(**same))

    add(PROCESSES, [{"rank": rank, "shows": 0}])
    try:
        dump = _Dump(_loaded(file, progress), rank)
    except _UnreadableError as error:
        source.damage.append(str(error))
        source.is_lost = True
        add(COMMUNICATOR_CHANGES, [{"id": 1, "change": Change.LOST}])
        return
    if rank is None:
        source.damage.append("Its name does not end in its rank, as PyTorch's do, so it cannot be compared.")
    if dump.unreadable:
        source.unknown = dump.unreadable
        source.damage.append(
            f"Left out {dump.unreadable:,} of its entries, which are damaged or from before PyTorch 2.4."
        )
    add(COLLECTIVES, dump.calls)
    add(COMMUNICATOR_CHANGES, list(dump.memberships()))


def _text(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace")


def _loaded(file: Input, progress: Progress) -> _Row:
    data = bytearray()
    for block in file.blocks(lambda _damage: None, progress):
        data += block
        if len(data) > LARGEST_DUMP_BYTES:
            raise _UnreadableError(
                f"A dump of over {LARGEST_DUMP_BYTES >> 20} MiB is not read. Lower TORCH_FR_BUFFER_SIZE."
            )
    try:
        dump = plain_pickle.loads(bytes(data)) if re.match(_PICKLE, data) else json.loads(_text(bytes(data)))
    except plain_pickle.NotPlainError as error:
        raise _UnreadableError(
            "It holds more than the plain data of a dump, and could run code. It was not loaded."
        ) from error
    except (ValueError, RecursionError) as error:
        raise _UnreadableError("The dump is cut or damaged. Its rank may have been killed while writing it.") from error
    if not isinstance(dump, dict) or not isinstance(dump.get("entries", []), list):
        raise _UnreadableError("It is not a dump of PyTorch 2.4 or later.")
    return dump


class _Dump:
    def __init__(self, dump: _Row, job_rank: int | None) -> None:
        self._job_rank = job_rank
        self._members = _members_by_group(dump.get("pg_config"))
        self._places: dict[str, _Row] = {}
        self._of_kind = cache(self._described)
        self.calls: list[_Row] = []
        entries = dump.get("entries", [])
        # A pickle can repeat a large entry in two bytes.
        for entry in {id(entry): entry for entry in entries}.values():
            try:
                self.calls.append(self._call(entry))
            except (KeyError, IndexError, TypeError, ValueError, AttributeError):
                continue
        self.unreadable = len(entries) - len(self.calls)
        self._has_start = bool(self.calls) and not self.unreadable and entries[0].get("record_id") == 0
        self._settle_states()
        self._number()

    def memberships(self) -> Iterator[_Row]:
        for index, group in enumerate(self._places | self._members, len(self.calls) + self.unreadable + 1):
            job_ranks = " ".join(map(str, self._members.get(group, ()))) if group != DEFAULT_GROUP else None
            facts = {"job_ranks": job_ranks or None, "reached": 0 if self._has_start else None}
            if (place := self._place(group))["rank"] is not None:
                yield {"id": index, "change": Change.JOINED} | place | facts

    def _place(self, group: str) -> _Row:
        """Where the dump does not list a group's ranks, as Gloo's do not, the job's stand in."""
        if group not in self._places:
            members, rank = self._members.get(group, []), self._job_rank
            if members:
                rank = members.index(rank) if rank in members else None
            self._places[group] = {"communicator": group, "rank": rank, "ranks": len(members) or None}
        return self._places[group]

    def _call(self, entry: _Row) -> _Row:
        """A loop's calls differ in little but their step and state, so the rest is worked out once."""
        name = _short(entry["profiling_name"])
        side = "output" if operation_of(name) is Operation.REDUCE_SCATTER else "input"
        types = entry.get(f"{side}_dtypes") or [None]
        kind = name, entry["process_group"][0], types[0], _elements(entry[f"{side}_sizes"]), entry.get("is_p2p") is True
        # Gloo has no events to ask, and retires what is done.
        is_done = entry["retired"] if name.startswith("gloo:") else entry["state"] == "completed"
        return self._of_kind(*kind) | {
            "id": len(self.calls) + 1,
            "step": _natural(entry["collective_seq_id"]),
            "state": State.COMPLETED if is_done else State.PENDING,
            "site": _site(entry.get("frames") or []),
        }

    def _described(self, name: str, group: Any, torch_type: Any, elements: int | None, is_p2p: bool) -> _Row:
        operation, peers, datatype = operation_of(name), _PEERS.search(name), TORCH_TYPES.get(torch_type)
        return self._place(group_name(_short(group))) | {
            "is_transfer": operation in TRANSFERS or is_p2p,
            "operation": operation,
            "name": name.partition(" ")[0],
            "count": None if operation in _UNEVEN or name.endswith("_oop") else elements,
            "datatype": datatype,
            "size_bytes": elements * TYPE_BYTES[datatype] if datatype and elements is not None else None,
            "root": int(peers[2]) if peers else None,
        }

    def _settle_states(self) -> None:
        """The calls of a batch have no state of their own. The entry that closes it has."""
        passed = set()
        for call in reversed(self.calls):
            if call["state"] is State.COMPLETED:
                passed.add(call["communicator"])
            elif call["communicator"] in passed:
                call["state"] = State.COMPLETED

    def _number(self) -> None:
        """Some releases count a batch of transfers as a step, though only some ranks take it."""
        latest: dict[str, _Row] = {}
        miscounted = set()
        for call in self.calls:
            earlier = latest.get(call["communicator"], call)
            call["is_transfer"] |= (
                call["operation"] is None and earlier["is_transfer"] and earlier["operation"] is not None
            )
            if call["is_transfer"] and call["step"] > earlier["step"]:
                miscounted.add(call["communicator"])
            latest[call["communicator"]] = call
        transfers: Counter[tuple[str, str, int]] = Counter()
        for call in self.calls:
            if call["is_transfer"]:
                transfers[pair := (call["communicator"], call["operation"], call["root"])] += 1
                call["step"] = transfers[pair] if self._has_start and call["root"] is not None else None
            elif call["communicator"] in miscounted:
                call["step"] = None
        self.calls = [call for call in self.calls if call["operation"] or not call["is_transfer"]]


def _members_by_group(config: Any) -> dict[str, list[int]]:
    groups = config.items() if isinstance(config, dict) else ()
    listed = {name: group.get("ranks") for name, group in groups if name and isinstance(group, dict)}
    if sum(len(text) for text in listed.values() if isinstance(text, str)) > LARGEST_DUMP_BYTES:
        raise _UnreadableError("Its process groups list more ranks than any job has.")
    parsed = cache(lambda text: [int(rank) for rank in re.findall(r"\d{1,9}", text)])
    return {group_name(_short(name)): parsed(text) for name, text in listed.items() if isinstance(text, str)}


def _short(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError
    return (
        text
        if text.isascii() and len(text) < _LONGEST_TEXT
        else text[-_LONGEST_TEXT:].encode(errors="replace").decode()
    )


def _natural(number: Any) -> int:
    if not isinstance(number, int) or not 0 <= number < 1 << 58:
        raise ValueError
    return int(number)


def _elements(shapes: Any) -> int | None:
    if not 0 < len(shapes) <= _MOST_TENSORS:
        return None
    total = 0
    for shape in shapes:
        if len(shape) > _MOST_AXES:
            return None
        total += prod(map(_natural, shape))
    return _natural(total)


def _site(frames: Any) -> str | None:
    """The innermost that is the program's own."""
    for frame in frames[:_MOST_FRAMES]:
        if is_programs_own(file := _short(frame["filename"])):
            return f"{file}:{_natural(frame['line'])}"
    return None
