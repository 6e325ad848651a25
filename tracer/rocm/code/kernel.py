"""All that is kept of a kernel's code. It needs no disassembler and no ROCm."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from typing import Literal

MOST_ARGUMENT_BYTES = 32 << 10


class UnreadableCode(Exception):
    """The message says why, as a clause: `its target is not known`."""


class Mode(IntEnum):
    """Captures hold these numbers."""

    READ = 1
    WRITE = 2
    ATOMIC = 3
    POLL = 4
    """A read that passes the caches, as an atomic or a volatile one does."""


class Given(StrEnum):
    """What a wave finds in its scalar registers when it starts."""

    STACK_DESCRIPTOR = auto()
    PACKET = auto()
    QUEUE = auto()
    ARGUMENTS = auto()
    GROUP_X = auto()
    GROUP_Y = auto()
    GROUP_Z = auto()
    STACK_OFFSET = auto()


@dataclass(frozen=True)
class Argument:
    offset: int
    size_bytes: int
    kind: str
    """The metadata's `.value_kind`."""
    name: str = ""
    type: str = ""

    @property
    def end(self) -> int:
        return self.offset + self.size_bytes

    @property
    def is_hidden(self) -> bool:
        """The runtime supplies it."""
        return self.kind.startswith("hidden_")

    @property
    def is_pointer(self) -> bool:
        return self.kind == "global_buffer"


@dataclass(frozen=True)
class Interface:
    """How a kernel is started."""

    target: str
    lanes: Literal[32, 64]
    entry: int
    thread_axes: int
    """Of how many axes a thread is told its place."""
    arguments: tuple[Argument, ...]
    given: dict[Given, int]
    """The first register of each."""
    preloaded: dict[int, int]
    """By register, the offset of the word of the arguments that it holds."""

    @property
    def argument_bytes(self) -> int:
        return max((argument.end for argument in self.arguments), default=0)

    @property
    def explicit_arguments(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.is_hidden]


@dataclass(frozen=True)
class AccessPoint:
    """An instruction that may touch a buffer."""

    mode: Mode
    pointers: tuple[int, ...]
    """The offsets among the arguments that its address may come from. In a struct, only a launch shows which are."""
    is_indirect: bool = False
    """Its address may also be one that was loaded from memory, or whose origin was lost."""
    is_in_wait: bool = False
    """It reads in a loop what another party may change meanwhile, as a wait for a flag or a lock does."""
    granule_bytes: int = 4
    """A compiler may have widened a read up to a multiple of this."""
    is_exchange: bool = False
    """It is atomic, and what it writes does not depend on what was there."""
    line: str = field(default="", compare=False)
    """`file:line`, for code built with `-g`."""


@dataclass(frozen=True)
class KernelCode:
    interface: Interface
    points: dict[int, AccessPoint]
    """By address."""
    listing: str
    """The instructions that decide addresses, as `listing.as_text` writes them."""
    deciding_words: frozenset[int] | None
    """The offsets of the words of the arguments that those depend on. None for all."""
    constants: dict[int, int] = field(default_factory=dict)
    """By address, the words of the code object that it points at and that nothing can change."""
    members: dict[int, Argument] = field(default_factory=dict)
    """The pointers and numbers inside structs, by offset, for code built with `-g`."""
    may_wait: bool = False
    """As `AccessPoint.is_in_wait` says, on any memory."""
    waits_on_global: bool = False
    global_modes: frozenset[Mode] = frozenset()
    """What it may do to the variables and constants of its code object."""
    files: dict[str, str] = field(default_factory=dict)
    """The path of each file that the points' lines name."""
