"""A kernel's instructions as text, in the order of their addresses. A branch names its target's address."""

from collections.abc import Iterable
from typing import NamedTuple

from hipscope.tracer.rocm.code.opcodes import ADDRESS, UNKNOWN


class Line(NamedTuple):
    address: int
    text: str

    @property
    def named_address(self) -> int | None:
        is_named = self.text.startswith(("s_branch", "s_cbranch", "s_call", ADDRESS))
        return int(self.text.rpartition(" ")[2], 16) if is_named else None

    @property
    def target(self) -> int | None:
        """Where a branch goes."""
        return self.named_address if self.text.startswith(("s_branch", "s_cbranch")) else None

    @property
    def is_last(self) -> bool:
        """The next line does not follow it."""
        return self.text.startswith(("s_branch", "s_endpgm", "s_setpc", "s_trap", "s_code_end", UNKNOWN))

    @property
    def is_call(self) -> bool:
        return self.text.startswith(("s_swappc", "s_call"))

    @property
    def ends_block(self) -> bool:
        return self.is_last or self.is_call or self.text.startswith("s_cbranch")


def as_text(lines: Iterable[Line]) -> str:
    return "\n".join(f"{line.address:x} {line.text}" for line in lines)


def from_text(text: str) -> list[Line]:
    return [Line(int(address, 16), rest) for address, _, rest in (line.partition(" ") for line in text.splitlines())]
