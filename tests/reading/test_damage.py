"""Damage never invents a bug. HIPSCOPE_DAMAGE_ROUNDS makes the search on real recordings longer."""

import gzip
import os
import random

import pytest

from hipscope.tracer.base.errors import NothingRecognised
from hipscope.tracer.base.findings import Confidence, Severity
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from tests.support import SHARED
from tests.support.programs import pipeline

ROUNDS = int(os.environ.get("HIPSCOPE_DAMAGE_ROUNDS", "1"))


def findings(tmp_path, *texts):
    paths = [tmp_path / f"input{index}" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)
    try:
        return check(open_run(paths)).findings
    except NothingRecognised:
        return ()


def cut(text, rng):
    start, end = sorted(rng.randrange(len(text) + 1) for _ in range(2))
    return rng.choice([text[:end], text[start:], text[start:end]])


def thinned(text, rng):
    """As `grep -v WORD` or a rate limiter would leave it."""
    lines = text.splitlines(keepends=True)
    if rng.random() < 0.5:
        word = rng.choice(
            [b"Synchronize", b"Event", b"Returned", b" ( ", b"Arg", b"Malloc", b"Capture", b"Free", b"Shader"]
        )
        return b"".join(line for line in lines if word not in line)
    start = rng.randrange(len(lines) + 1)
    return b"".join(lines[:start] + lines[start + rng.randint(1, 40) :])


def assert_no_error(found):
    assert [finding.title for finding in found if finding.severity is Severity.ERROR] == []


def assert_assumptions_are_stated(found):
    alarms = [
        finding for finding in found if finding.severity is not Severity.NOTE and finding.rule != "unfinished-call"
    ]
    assert [alarm.title for alarm in alarms if "assum" not in alarm.explanation] == []
    assert [alarm.title for alarm in alarms if alarm.confidence is Confidence.PROVEN] == []


@pytest.mark.parametrize("seed", range(3))
def test_a_correct_program(log, tmp_path, seed):
    text, rng = pipeline(log, waits=True).text.encode(), random.Random(seed)
    for _ in range(8):
        assert_no_error(findings(tmp_path, cut(text, rng)))
        assert_assumptions_are_stated(findings(tmp_path, thinned(text, rng)))


def healthy_recordings():
    folders = sorted(
        about.parent for about in SHARED.glob("recorded/*/*/about.txt") if about.read_text().startswith("verdict: ok")
    )
    small = [folder for folder in folders if "sweep" not in folder.name and "bench-all" not in folder.name]
    # This one's log cannot be told from a faulty program's even when it is whole.
    usable = [folder for folder in small if folder.parts[-2:] != ("hip-5.2.1", "graph-identical")]
    return usable if ROUNDS > 1 else usable[::4]


@pytest.mark.shared
@pytest.mark.parametrize("folder", healthy_recordings(), ids=lambda folder: "/".join(folder.parts[-2:]))
def test_a_healthy_recording(tmp_path, folder):
    logs = sorted(folder.glob("*.log*"))
    texts = [gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes() for log in logs]
    rng = random.Random("/".join(folder.parts[-2:]))
    for _ in range(ROUNDS):
        assert_no_error(findings(tmp_path, *(cut(text, rng) for text in texts)))
        assert_assumptions_are_stated(findings(tmp_path, *(thinned(text, rng) for text in texts)))


@pytest.mark.parametrize(
    "command",
    [["query", "SELECT 1"], ["diff", "cut.gz"], ["export", "--to", "csv", "-o", "out"], ["import", "-o", "out"]],
    ids=lambda command: command[0],
)
def test_every_command_warns_of_a_cut_file(command, hipscope, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(200):
        log.launch("k(float*)", log.malloc())
    (tmp_path / "cut.gz").write_bytes(gzip.compress(log.text.encode())[:-100])
    assert "warning: cut.gz: Unreadable after" in hipscope(*command, "cut.gz").err
