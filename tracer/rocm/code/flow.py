"""A listing as blocks and loops, and the order in which to visit them so that paths meet again before they go on."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from hipscope.tracer.rocm.code.kernel import UnreadableCode
from hipscope.tracer.rocm.code.listing import Line

_DEEPEST_CALLS = 24
_DEEPEST_LOOPS = 64
Order = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Block:
    lines: Sequence[Line]
    successors: tuple[int, ...]
    """Their addresses, a branch's target first. A call's successor is where it returns to."""

    @property
    def address(self) -> int:
        return self.lines[0].address


class Flow:
    def __init__(self, lines: Sequence[Line], entry: int, more_edges: Mapping[int, int] | None = None) -> None:
        """`more_edges` lets control also go from after the line at one address to another."""
        edges = more_edges or {}
        firsts = {line.address: index for index, line in reversed(list(enumerate(lines)))}
        targets = [entry, *(line.named_address for line in lines), *edges.values()]
        starts = {0, len(lines), *(firsts[target] for target in targets if target in firsts)}
        starts.update(index + 1 for index, line in enumerate(lines) if line.ends_block or line.address in edges)
        self.entry, self._lines, self._firsts, self._edges = entry, lines, firsts, edges
        self._ends = dict(pairwise(sorted(starts)))
        self._blocks: dict[int, Block] = {}
        self._functions: dict[int, Function] = {}

    def block(self, address: int) -> Block:
        if address not in self._blocks:
            start = self._firsts.get(address, -1)
            if start not in self._ends:
                raise UnreadableCode("it jumps to code that is not known")
            end = self._ends[start]
            last = self._lines[end - 1]
            following = None if last.is_last else self._lines[end].address if end < len(self._lines) else -1
            successors = (last.target, following, self._edges.get(last.address))
            self._blocks[address] = Block(self._lines[start:end], tuple(one for one in successors if one is not None))
        return self._blocks[address]

    def function(self, entry: int) -> "Function":
        if entry not in self._functions:
            self._functions[entry] = Function(self, entry)
        return self._functions[entry]

    @property
    def start(self) -> "Place":
        return Place(self.function(self.entry), self.block(self.entry))

    @property
    def blocks(self) -> list[Block]:
        return [self.block(self._lines[start].address) for start in self._ends]


class Function:
    """The blocks that can be reached from an entry, without following calls."""

    def __init__(self, flow: Flow, entry: int) -> None:
        self.flow, self.entry = flow, entry
        self._ranks = {block.address: rank for rank, block in enumerate(_reverse_postorder(flow, entry))}
        self._predecessors: defaultdict[int, list[int]] = defaultdict(list)
        for address in self._ranks:
            for successor in flow.block(address).successors:
                self._predecessors[successor].append(address)
        self.loops: dict[int, Order] = dict.fromkeys(self._ranks, ())
        """For each block, the ranks of the first blocks of the loops that it is in, outermost first."""
        for header, rank in self._ranks.items():
            if latches := [one for one in self._predecessors[header] if self._ranks[one] >= rank]:
                if len(self.loops[header]) >= _DEEPEST_LOOPS:
                    raise UnreadableCode("its loops nest too deeply")
                for member in {header} | self._leading_to(latches, after=rank):
                    self.loops[member] += (rank,)

    def _leading_to(self, ends: Iterable[int], after: int = -1) -> set[int]:
        found, open_ = set(), list(ends)
        while open_:
            if (address := open_.pop()) not in found and self._ranks[address] > after:
                found.add(address)
                open_ += self._predecessors[address]
        return found

    def order(self, address: int, came_from: int | None) -> Order:
        """A loop's next round comes after all of this one, and what follows the loop after that."""
        is_next_round = came_from is not None and self._ranks[came_from] >= self._ranks[address]
        return (*self.loops[address], math.inf if is_next_round else self._ranks[address])

    @cached_property
    def can_finish(self) -> set[int]:
        """The blocks from which a trap can be avoided."""
        lasts = {address: self.flow.block(address).lines[-1] for address in self._ranks}
        is_exit = {at: last.is_last and not last.text.startswith(("s_trap", "s_branch")) for at, last in lasts.items()}
        return self._leading_to(address for address in lasts if is_exit[address])


def _reverse_postorder(flow: Flow, entry: int) -> list[Block]:
    finished, seen = [], {entry}
    path = [(flow.block(entry), iter(flow.block(entry).successors))]
    while path:
        block, successors = path[-1]
        if (address := next((one for one in successors if one not in seen), None)) is None:
            finished.append(path.pop()[0])
        else:
            seen.add(address)
            block = flow.block(address)
            path.append((block, iter(block.successors)))
    return finished[::-1]


class Place:
    """A block, and the calls that led to it."""

    __slots__ = ("block", "caller", "function", "identity", "order")

    def __init__(
        self, function: Function, block: Block, caller: "Place | None" = None, came_from: int | None = None
    ) -> None:
        self.function, self.block, self.caller = function, block, caller
        calls = (*caller.identity, (function.entry,)) if caller else ()
        self.order: tuple[Order, ...] = (*calls, function.order(block.address, came_from))
        self.identity: tuple[Order, ...] = (*calls, function.order(block.address, None))
        """The same, whichever way it was reached."""

    @property
    def loops(self) -> Order:
        return self.function.loops[self.block.address]

    @property
    def is_in_loop(self) -> bool:
        return bool(self.loops) or (self.caller is not None and self.caller.is_in_loop)

    @property
    def can_finish(self) -> bool:
        return self.block.address in self.function.can_finish

    def successors(self) -> list["Place"]:
        """After a call, where it returns to. Going into it is for `call`."""
        flow, here = self.function.flow, self.block
        if (last := here.lines[-1].text).startswith("s_setpc"):
            link = last.partition(" ")[2]
            if not self.caller or f" {link}," not in self.caller.block.lines[-1].text:
                raise UnreadableCode("it jumps through a pointer")
            return self.caller.successors()
        return [Place(self.function, flow.block(one), self.caller, here.address) for one in here.successors]

    def call(self, entry: int) -> "Place":
        if len(self.order) > 2 * _DEEPEST_CALLS:
            raise UnreadableCode("it calls itself")
        flow = self.function.flow
        return Place(flow.function(entry), flow.block(entry), self)
