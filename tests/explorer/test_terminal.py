"""The installed program, in a real pseudo-terminal."""

import base64
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

import pytest

pexpect = pytest.importorskip("pexpect")
pyte = pytest.importorskip("pyte")

PROGRAM = shlex.quote(str(Path(sys.executable).with_name("hipscope")))
_PATIENCE_SECONDS = 60


class Terminal:
    def __init__(self, command, **variables):
        environment = {name: value for name, value in os.environ.items() if name not in ("COLORTERM", "COLUMNS")}
        environment |= {"TERM": "xterm-256color", **variables}
        self.child = pexpect.spawn("/bin/sh", ["-c", command], env=environment, dimensions=(24, 80))
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)

    def wait_for(self, text):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while text not in "\n".join(self.screen.display):
            assert time.monotonic() < deadline, "\n".join(self.screen.display)
            if self.child.expect([pexpect.TIMEOUT, rb"(?s).+"], timeout=1):
                self.output += self.child.after
                self.stream.feed(self.child.after)

    def finish(self):
        self.child.expect(pexpect.EOF, timeout=_PATIENCE_SECONDS)
        self.output += self.child.before
        return self.child.wait()


def test_the_demo_in_256_colours():
    with Terminal(f"{PROGRAM} demo") as terminal:
        terminal.wait_for("launched 64×1×1")
        terminal.child.send("p")
        terminal.wait_for("960 of 1,024 never run")
        terminal.child.send("y")
        terminal.wait_for("Copied the finding")
        terminal.child.send("q")
        assert terminal.finish() == 0
    assert b"grid-mismatch" in base64.b64decode(re.search(rb"\x1b\]52;c;([\w+/=]+)", terminal.output)[1])
    assert b"38;5;" in terminal.output and b"38;2;" not in terminal.output
    assert b"\x1b[?1049l" in terminal.output


def test_a_piped_log_without_colour(log):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.memset(data, stream=first)
    log.copy(log.malloc(), data, stream=second)
    log.sync()
    with Terminal(f"cat {shlex.quote(str(log.save()))} | {PROGRAM} -", NO_COLOR="1") as terminal:
        terminal.wait_for("stream-race")
        terminal.child.send("p")
        terminal.wait_for("Not ordered")
        terminal.child.send("fquex\x7fue:7\r3")  # in one burst, as over a slow link
        terminal.wait_for("No event matches queue:7")
        terminal.child.send("?")
        terminal.wait_for("Help: Timeline")
        # Until its last row is drawn, the old text shows too. Then q would follow Esc at once, and be read as Alt-q.
        terminal.wait_for("Esc closes")
        terminal.child.send("\x1b")
        terminal.wait_for("No event matches queue:7")
        terminal.child.send("q")
        assert terminal.finish() == 0
    codes = {code for sequence in re.findall(rb"\x1b\[([\d;]*)m", terminal.output) for code in sequence.split(b";")}
    assert b"7" in codes and not {int(code or 0) for code in codes} & {*range(30, 39), *range(40, 49), *range(90, 108)}


def test_a_pipe_without_a_log_is_not_called_by_the_name_of_its_copy():
    with Terminal(f"echo hello | {PROGRAM} -") as terminal:
        assert terminal.finish() == 2
    assert b"no profiler data in stdin." in terminal.output


def test_being_killed_leaves_the_terminal_usable_and_no_files(story, tmp_path):
    (tmp_path / "scratch").mkdir()
    with Terminal(f"exec {PROGRAM} - <{shlex.quote(str(story))}", TMPDIR=str(tmp_path / "scratch")) as terminal:
        terminal.wait_for("checks ran in full")
        terminal.child.kill(signal.SIGTERM)
        assert terminal.finish() == 128 + signal.SIGTERM
    assert b"\x1b[?1049l" in terminal.output and not list((tmp_path / "scratch").iterdir())


def test_an_input_without_a_log_ends_with_advice(tmp_path):
    (tmp_path / "notes.txt").write_text("nothing\n")
    with Terminal(f"{PROGRAM} {shlex.quote(str(tmp_path / 'notes.txt'))}") as terminal:
        assert terminal.finish() == 2
    assert b"AMD_LOG_LEVEL" in terminal.output.rpartition(b"\x1b[?1049l")[2]


def test_without_a_terminal_it_prints_the_report(hipscope, story):
    assert "grid-mismatch" in hipscope("demo").out
    result = hipscope(story, "--follow")
    assert result.status == 2 and "needs a terminal" in result.err
