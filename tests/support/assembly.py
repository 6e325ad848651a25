"""Kernels written in assembly, for tests that need neither a compiler nor a disassembler."""

import re
import struct

from hipscope.tracer.rocm.code.extraction import analysed
from hipscope.tracer.rocm.code.kernel import Argument, Given, Interface
from hipscope.tracer.rocm.code.listing import Line

_GIVEN = {Given.ARGUMENTS: 0, Given.GROUP_X: 2, Given.GROUP_Y: 3}
GLOBAL_INDEX = "s_lshl_b32 s2, s2, 6\nv_add_u32 v0, s2, v0\n"
"""Leaves the thread's place among all in v0, for workgroups of 64."""


def assembled(text, arguments="pp", target="gfx90a"):
    """`arguments` has `p` for a pointer, `i` for an int and `s` for a struct of two pointers.

    s[0:1] points at them, s2 and s3 are the workgroup's x and y, and v0 is the thread. A label is `NAME:`.
    """
    described, offset = [], 0
    for letter in arguments:
        size_bytes = {"p": 8, "i": 4, "s": 16}[letter]
        offset += -offset % min(size_bytes, 8)
        described.append(Argument(offset, size_bytes, "global_buffer" if letter == "p" else "by_value"))
        offset += size_bytes
    texts, labels = [], {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.endswith(":"):
            labels[line[:-1]] = 4 * len(texts)
        else:
            texts.append(line)
    lines = [
        Line(4 * index, re.sub(r"\b[A-Z]+$", lambda label: hex(labels[label[0]]), line))
        for index, line in enumerate([*texts, "s_endpgm"])
    ]
    return analysed(lines, Interface(target, 64, 0, 1, tuple(described), _GIVEN, {}))


def packed(*values):
    """By position. A tuple is a struct of pointers."""
    return {
        at: struct.pack(f"<{len(one)}q", *one) if isinstance(one, tuple) else struct.pack("<q", one)
        for at, one in enumerate(values)
    }
