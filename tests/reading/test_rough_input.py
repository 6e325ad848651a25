"""The same log gives the same findings, however it arrives."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import sys
import threading

import pytest

from hipscope.tracer.base.zstd import zstd
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import table
from hipscope.tracer.readers import inputs
from hipscope.tracer.readers.text import decoding
from tests.support.hiplog import HipLog
from tests.support.programs import pipeline

FAULT = "Memory access fault by GPU node-2 (Agent handle: 0x55d1c7a20e40) on address 0x1000. Reason: Unknown."


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    log = pipeline(HipLog(tmp_path_factory.mktemp("original") / "run.log"), waits=False)
    log.print(FAULT)
    found = digest(log.run())
    assert {rule for rule, *_ in found[0]} == {"stream-race", "memory-fault"}
    return log.text, found


def digest(run):
    findings = [(f.rule, f.severity, f.count, f.explanation.split("(line")[0]) for f in check(run).findings]
    return findings, table(run, "calls").select("name", "args", "status").collect().rows()


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True)).encode()


def as_json(record, **spacing):
    return lambda text: "".join(f"{json.dumps(record(line), **spacing)}\n" for line in text.splitlines()).encode()


def docker(line):
    return {"log": f"{line}\n", "stream": "stderr", "time": "2026-01-09T18:55:45Z"}


def journald(line):
    return {"_HOSTNAME": "node7", "MESSAGE": list(line.encode()) if "\x1b" in line else line, "_PID": "4242"}


def with_reset(reset, escape="\x1b"):
    return lambda text: text.replace("\x1b[0m", reset).replace("\x1b", escape).encode()


VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "invalid bytes": lambda text: b"x\x9c\xff\n" + text.encode("latin-1"),
    "nuls": lambda text: b"\0" * 100_000 + text.encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "no colours": lambda text: text.replace("\x1b[32m", "").replace("\x1b[0m", "").encode(),
    "caret": lambda text: text.replace("\x1b", "^[").encode(),
    "pager": lambda text: text.replace("\x1b", "ESC").encode(),
    "escape dropped": lambda text: text.replace("\x1b", "").encode(),
    "collapsed blanks": lambda text: "".join(" ".join(line.split()) + "\n" for line in text.splitlines()).encode(),
    "fence": lambda text: f"It fails:\n\n```text\n{text}```\nAny idea?\n".encode(),
    "quote": prefixed("> "),
    "indented": prefixed("    "),
    "torchrun": prefixed("[default3]:"),
    "open mpi": prefixed("[1,3]<stderr>:"),
    "open mpi 5": prefixed("[prterun-node7-100629@1,3][node7:4242]<stderr>: "),
    "pdsh": prefixed("node7: "),
    "mpich": prefixed("[3] "),
    "srun": prefixed(" 3: "),
    "ray": prefixed("\x1b[36m(Actor pid=123, ip=10.0.0.2)\x1b[0m "),
    "vllm": prefixed("(VllmWorker rank=3 pid=123) "),
    "compose": prefixed("trainer-1  | "),
    "kubernetes": prefixed("2026-01-09T18:55:45.123456789Z stderr F "),
    "kubectl": prefixed("[pod/train-0/main] "),
    "journald": lambda text: prefixed("Jan 09 18:55:45 node7 train[4242]: ")(text.replace("\x1b", "#033")),
    "github": prefixed("test\tRun the tests\t2026-01-09T18:55:45.1234567Z "),
    "docker json": lambda text: as_json(docker, separators=",:")(text).replace(b"<", b"\\u003c"),
    "docker json with blanks": as_json(docker, separators=(" , ", " : ")),
    "docker json through jq": as_json(docker, indent=2),
    "journald json": as_json(journald),
    "journald json-pretty": as_json(journald, indent="\t", separators=(",", " : ")),
    **{f"reset {reset!r}": with_reset(f"\x1b{reset}") for reset in ("[m", "[00m", "[39;49m", "(B\x1b[m", "[0m\x1b[K")},
    "short reset without its escape": with_reset("\x1b[m", ""),
    "escapes spelled out": with_reset("\x1b[0;0m", "\\x1b"),
    "xz": lambda text: lzma.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant(original, tmp_path, variant):
    text, expected = original
    path = tmp_path / "my run [0].log"
    path.write_bytes(VARIANTS[variant](text))
    run = open_run([path])
    assert digest(run) == expected
    assert len(table(run, "processes").collect()) == 1


def test_standard_input(original, monkeypatch):
    text, expected = original
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
    assert digest(open_run(["-"])) == expected


def test_a_named_pipe(original, tmp_path):
    text, expected = original
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[text], daemon=True).start()
    assert digest(open_run([tmp_path / "pipe"])) == expected


def test_launcher_prefixes_part_the_ranks_of_one_file(tmp_path):
    logs = [pipeline(HipLog(tmp_path / "job.log", "6.4 level 3"), waits=rank != 1) for rank in range(3)]
    mixed = sorted(
        (number, f"[rank{rank}]:{line}\n") for rank, log in enumerate(logs) for number, line in enumerate(log.lines)
    )
    (tmp_path / "job.log").write_text("12: loss 0.5\n" + "".join(line for _, line in mixed))
    run = open_run([tmp_path / "job.log"])
    assert table(run, "processes").select("rank").drop_nulls().collect()["rank"].to_list() == [0, 1, 2]
    assert [finding.processes for finding in check(run).findings if finding.rule == "stream-race"] == [(1,)]


def test_a_cut_archive_yields_what_it_holds(log, tmp_path, hipscope):
    packed = gzip.compress(pipeline(log, waits=False).text.encode())
    (tmp_path / "cut.gz").write_bytes(packed[:-60])
    result = hipscope("check", tmp_path / "cut.gz")
    assert "error[stream-race]" in result.out
    assert "Unreadable after" in result.out


@pytest.mark.parametrize("content", [b"", b"hello\n", b"{}\n"])
def test_without_anything_recognisable_it_says_what_to_set(tmp_path, hipscope, log, content):
    (tmp_path / "other").write_bytes(content)
    alone = hipscope("check", tmp_path / "other")
    assert alone.status == 2
    assert "AMD_LOG_LEVEL=5" in alone.err
    assert hipscope("check", tmp_path / "other", pipeline(log, waits=True).save()).status == 0


@pytest.mark.parametrize(
    ("content", "cause", "may_hide_a_log"),
    [
        (b"7z\xbc\xaf\x27\x1c\0\4", "It is a 7z archive, which hipscope does not read. Unpack it first.", True),
        (b"Rar!\x1a\x07\1\0", "a rar archive", True),
        (b"\x04\x22\x4d\x18\x64", "an lz4 file", True),
        (b"\x1f\x8b broken", "Unreadable after 0 bytes", True),
        (b"\xfd7zXZ\0 broken header", "Unreadable after 0 bytes", True),
        (b"%PDF-1.7", "a PDF document", False),
        (b"\x89PNG\r\n", "an image", False),
        (gzip.compress(b"\x7fELF\x02\x01", mtime=0), "a program", False),
    ],
)
def test_a_form_that_is_not_read_is_named(tmp_path, hipscope, log, content, cause, may_hide_a_log):
    (tmp_path / "other").write_bytes(content)
    alone = hipscope("check", tmp_path / "other")
    assert alone.status == 2
    assert cause in alone.err
    assert "AMD_LOG_LEVEL" not in alone.err
    beside = hipscope("check", tmp_path / "other", pipeline(log, waits=True).save())
    assert (beside.status, cause in " ".join(beside.out.split())) == (0, may_hide_a_log)


def test_a_missing_file_is_named(hipscope):
    result = hipscope("check", "nowhere.log")
    assert (result.status, result.out) == (2, "")
    assert "nowhere.log does not exist" in result.err


def test_an_endless_line_is_cut_and_the_rest_loads(log, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_READ_BYTES", 1024)
    monkeypatch.setattr(decoding, "MAX_LINE_BYTES", 5120)
    (tmp_path / "long.log").write_text("y" * 100_000 + "\n" + pipeline(log, waits=False).text)
    run = open_run([tmp_path / "long.log"])
    assert len(run.line(0, 1)) == 5120
    assert "was cut" in run.sources[0].damage[0]
    assert check(run).findings[0].rule == "stream-race"
