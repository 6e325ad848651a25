"""Follows one process's records as it makes them, and answers its questions."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import closing
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from hipscope.tracer.agent.values.code import Code
from hipscope.tracer.agent.values.graphs import Graphs, Move, Node, as_one_step
from hipscope.tracer.agent.values.kernels import launch_work
from hipscope.tracer.agent.values.launches import IntendedLaunch
from hipscope.tracer.agent.values.memory import Memory
from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.tracer.agent.values.ranges import Work, packed_plan
from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.readers.recording.blocks import BLOCK_ACTIONS
from hipscope.tracer.readers.recording.definitions import Definitions
from hipscope.tracer.readers.recording.operands import operand_values
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rocm.signatures import bare_name, short_name
from hipscope.tracer.storage.records import TIME_BITS, VALUE_BITS, WORD_BYTES, Kind
from hipscope.tracer.tables.values import Outcome

_HEAD = struct.Struct("<QIHH")
_CAPTURE = struct.Struct("<QQ")
_BLOCK = struct.Struct("<5Q")
_CAPTURED, _INTENDED, _QUESTION = 29, 30, 31  # as in native/values.h
_STACK_BYTES, _ASKER = 4, 0
_RUNTIME_FACT = b" runtime text="


def plans(records: BinaryIO, recording: Path, options: ValueOptions) -> Iterator[bytes]:
    with closing(Planner(recording, options)) as planner:
        while len(head := records.read(_HEAD.size)) == _HEAD.size:
            kind_and_time, depth_and_value, thread, words = _HEAD.unpack(head)
            kind, value = kind_and_time >> TIME_BITS, depth_and_value % (1 << VALUE_BITS)
            if len(payload := records.read(words * WORD_BYTES)) < words * WORD_BYTES:
                return
            if kind in (_QUESTION, _CAPTURED):
                work = planner.answer(value, payload, is_captured=kind == _CAPTURED)
                yield packed_plan(work, planner.resets, options.patience_s)
            else:
                planner.follow(thread, kind, value, payload)


class Planner:
    def __init__(self, recording: Path, options: ValueOptions) -> None:
        self._recording, self._options = recording, options
        self._definitions, self._memory, self._graphs = Definitions(), Memory(), Graphs()
        self._runtime_folders: list[Path] = []
        self._entered: dict[int, tuple[int, bytes]] = {}
        self._intended: dict[int, IntendedLaunch] = {}
        self._capturing: set[int] = set()
        self._next_launch = 1
        self.resets = 0

    @cached_property
    def _code(self) -> Code:
        return Code(self._recording, self._runtime_folders)

    def close(self) -> None:
        self._code.close()

    def follow(self, thread: int, kind: int, value: int, payload: bytes) -> None:
        """A HIP call has none inside it, so it returns before its thread enters another."""
        if kind == Kind.CALL:
            self._entered[thread] = value, payload[_STACK_BYTES:]
        elif kind == Kind.RETURN:
            if entry := self._entered.pop(thread, None):
                name, operands = self._call(*entry)
                if ACTIONS.get(name) is Action.END_STREAM_CAPTURE:
                    self._capturing.discard(operands["stream"])
                if value == 0:
                    self._succeeded(thread, name, operands, payload)
            self._intended.pop(thread, None)
        elif kind in (_INTENDED, Kind.NODE) and (kernel := self._definitions.kernels.get(value)):
            self._intended[thread] = IntendedLaunch(kernel, payload[WORD_BYTES * (kind == Kind.NODE) :])
        elif kind == Kind.BLOCK:
            self._declared(value, payload)
        elif kind == Kind.DEFINITION:
            self._definitions.add([payload.rstrip(b"\0").decode(errors="replace")])
        elif kind == Kind.TEXT and (path := payload.partition(_RUNTIME_FACT)[2].rstrip(b"\0")):
            self._runtime_folders.append(Path(path.decode(errors="replace")).resolve().parent)

    def _declared(self, action: int, payload: bytes) -> None:
        address, size_bytes, _stream, _allocator, text = _BLOCK.unpack_from(payload)
        self._memory.declare(BLOCK_ACTIONS[action], address, size_bytes, self._definitions.texts.get(text, ""))

    def _call(self, number: int, data: bytes) -> tuple[str, dict[str, int]]:
        function = self._definitions.functions[number]
        return function.name.removesuffix("_spt"), dict(reversed(operand_values(function, data)))

    def _succeeded(self, thread: int, name: str, operands: dict[str, int], returned: bytes) -> None:
        operands |= dict(zip(("made", "pitch"), (word for (word,) in struct.iter_unpack("<Q", returned)), strict=False))
        action = ACTIONS.get(name)
        if action is Action.POOL_ALLOCATE and self._capturing:
            return  # it may be a graph's node, whose memory is not mapped before a replay
        if action is Action.BEGIN_STREAM_CAPTURE:
            self._capturing.add(operands.get("stream", 0))
        elif action in (Action.ALLOCATE, Action.POOL_ALLOCATE):
            size_bytes = operands.get("size", operands.get("pitch", 0) * operands.get("rows", 0))
            self._memory.allocate(operands.get("made") or operands.get("dst", 0), size_bytes, is_hosts="Host" in name)
        elif action in (Action.FREE, Action.POOL_FREE):
            self._memory.free(operands["dst"], operands.get("n", 1))
        elif action is Action.RESET_DEVICE:
            self._memory, self.resets = Memory(), self.resets + 1
        else:
            self._graphs.follow(name, operands, self._intended.get(thread))

    def answer(self, function: int, data: bytes, *, is_captured: bool) -> Work | None:
        """Questions come one at a time, each after its kernel, and with no thread's number."""
        name, operands = self._call(function, data[_CAPTURE.size :])
        action, launch = ACTIONS[name], self._intended.pop(_ASKER, None)
        nodes: list[Node] = [Move(name, operands)]
        if action is Action.LAUNCH:
            nodes = [launch and IntendedLaunch(launch.kernel, launch.arguments, _shape(operands))]
        elif action is Action.LAUNCH_GRAPH:
            nodes = self._graphs.nodes(operands["object"])
        if is_captured:
            capture, graph = _CAPTURE.unpack_from(data)
            self._graphs.capture(capture, graph, nodes)
            return None
        number = self._next_launch
        self._next_launch += action in (Action.LAUNCH, Action.LAUNCH_GRAPH)
        names = {node.name for node in nodes if isinstance(node, IntendedLaunch)}
        if any(is_from(name, Origin.COLLECTIVE) for name in names):
            return Work(Outcome.COLLECTIVE)
        if number not in self._options.launches or not self._is_chosen(names):
            return Work(Outcome.UNCHOSEN)
        works = map(self._work, nodes)
        return self._within_limit(as_one_step(works) if action is Action.LAUNCH_GRAPH else next(works))

    def _is_chosen(self, kernels: set[str]) -> bool:
        pattern = self._options.kernels
        spellings = (each for name in kernels for each in (bare_name(name), short_name(name), name))
        return pattern is None or any(fnmatchcase(each, pattern) for each in spellings)

    def _work(self, node: Node) -> Work:
        if node is None:
            return Work(Outcome.UNKNOWN)
        work = self._memory.of_move(*node) if isinstance(node, Move) else launch_work(node, self._memory, self._code)
        self._memory.note_writes(work)
        return work

    def _within_limit(self, work: Work) -> Work:
        kept = [one for one in work.ranges if one.end - one.place.address <= self._options.limit_bytes]
        return work if len(kept) == len(work.ranges) else Work(Outcome.LARGE, kept)


def _shape(operands: Mapping[str, int]) -> tuple[Dim3, Dim3] | None:
    block = [operands.get(f"b{axis}", 0) for axis in "xyz"]
    if not all(block):
        return None
    sizes = zip("xyz", block, strict=True)
    groups, left = zip(
        *(divmod(operands.get(f"i{axis}", operands.get(f"g{axis}", 0) * size), size) for axis, size in sizes),
        strict=True,
    )
    return (groups, (block[0], block[1], block[2])) if all(groups) and not any(left) else None
