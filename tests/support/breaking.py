"""What pipes, terminals and pagers do to a log."""

import re
import textwrap

WRITE_BYTES = 128


def as_rank(text, rank):
    """With a pid and addresses of its own."""
    own = re.sub(r"(?<= us: )(\[pid:)?\d+ *(?=:? \[?tid)", rf"\g<1>{51000 + rank}", text)
    return re.sub(r"0x(55|7f)(?=[0-9a-f]{8})", lambda found: hex(int(found[1], 16) - 2 * rank), own)


def through_one_pipe(texts, rng, switch_chance):
    """glibc writes the runtime's lines in pieces. Python and the libraries write theirs at once."""
    waiting = [[write for line in text.splitlines(keepends=True) for write in _writes(line)][::-1] for text in texts]
    written, current = [], waiting[0]
    while any(waiting):
        if not current or rng.random() < switch_chance:
            current = rng.choice([writes for writes in waiting if writes])
        written.append(current.pop())
    return "".join(written)


def _writes(line):
    size = WRITE_BYTES if line.startswith(":") else len(line)
    return [line[start : start + size] for start in range(0, len(line), size)]


def wrapped(text, width):
    return re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", text)


def word_wrapped(text, width):
    return "".join(f"{textwrap.fill(line, width)}\n" for line in text.splitlines())


def cut(text, width):
    return re.sub(rf"(?m)^(.{{{width}}}).+", r"\1", text)


def on_screen(breaking):
    """A screen shows no escapes, and what is copied from it has no trailing blanks."""
    return lambda text, width: re.sub(r"(?m) +$", "", breaking(re.sub(r"\x1b\[\d*m", "", text), width))


AT_A_WIDTH = {
    "wrapped": wrapped,
    "wrapped on screen": on_screen(wrapped),
    "wrapped between words": word_wrapped,
    "cut": cut,
    "cut on screen": on_screen(cut),
}
