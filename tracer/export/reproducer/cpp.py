"""Spells C++. Text from a capture gets into the source only through these functions."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 120
INDENT = "    "
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def comment(text: str) -> list[str]:
    """A backslash, which `??/` can spell, would join the next line to it."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text).replace("\\", "/").replace("??", "?")
    return [f"// {line}" for line in textwrap.wrap(shown, WIDTH - 3 - len(INDENT), break_on_hyphens=False)]


def string(text: str) -> str:
    spelled = (chr(byte) if re.match(rb"[\w.$-]", bytes([byte])) else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(spelled)}"'


def identifier(text: str) -> str:
    return "_".join(_IDENTIFIER.findall(text))[:40].strip("_")


def labelled(name: str | None, value: str) -> str:
    return f"/*{label}*/ {value}" if (label := identifier(name or "")) else value


def switched(faulty: object, fixed: object) -> str:
    return str(faulty) if fixed in (None, faulty) else f"fixed ? {fixed} : {faulty}"


def call(function: str, arguments: Iterable[str]) -> str:
    return f"{function}({', '.join(arguments)})"


def checked(function: str, *arguments: str) -> str:
    return f"CHECK({call(function, arguments)});"


def folded(line: str) -> list[str]:
    """Breaks a statement after its commas. No string or label holds one."""
    if line.lstrip().startswith("//"):
        return [line]
    margin = line[: len(line) - len(line.lstrip())] + 2 * INDENT
    first, *rest = re.split(r"(?<=,) ", line)
    lines = [first]
    for piece in rest:
        if len(lines[-1]) + 1 + len(piece) <= WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(margin + piece)
    return lines


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else "" for line in lines]
