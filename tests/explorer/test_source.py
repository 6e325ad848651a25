"""Which files are shown, and how."""

import os

import polars as pl
import pytest

from hipscope.tracer.base.source_files import UnreadableSource, checksum
from hipscope.tracer.browse.sources import Age, Frame, source_at
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import SOURCE_FILES

TEXT = b"int main() {\n    return 0;\n}\n"


@pytest.fixture
def recorded(log):
    """A run that noted /build/app/main.cpp, which is not on this machine."""
    log.sync()
    run = log.run()
    rows = [("/build/app/main.cpp", checksum(TEXT))]
    run.parts[0].add(SOURCE_FILES, pl.DataFrame(rows, SOURCE_FILES.schema, orient="row"))
    return Run(run.parts)


@pytest.mark.parametrize(
    ("text", "age"), [(TEXT, Age.SAME), (TEXT.replace(b"\n", b"\r\n"), Age.SAME), (b"// \xff\n" + TEXT, Age.CHANGED)]
)
def test_a_file_is_found_in_another_checkout_and_compared(recorded, tmp_path, monkeypatch, text, age):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.cpp").write_bytes(text)
    found = source_at(recorded, Frame("/build/app/main.cpp:2", "main"))
    assert (found.path, found.line, found.age) == (tmp_path / "app/main.cpp", 2, age)


def test_a_file_that_was_not_noted_is_not_called_unchanged(recorded, tmp_path):
    (tmp_path / "other.py").write_text("pass\n")
    assert source_at(recorded, Frame(f"{tmp_path}/other.py:1", "")).age is Age.UNKNOWN


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("notes.txt", "not a source file"),
        ("link.cpp", "not a source file"),
        ("pipe.cpp", "not a source file"),
        ("loop.cpp", "cannot be read"),
        ("huge.cpp", "over 8 MiB"),
        ("absent.cpp", "not there"),
    ],
)
def test_only_plain_source_files_are_read(recorded, tmp_path, name, why):
    (tmp_path / "notes.txt").write_text("private\n")
    (tmp_path / "link.cpp").symlink_to("notes.txt")
    (tmp_path / "loop.cpp").symlink_to("loop.cpp")
    os.mkfifo(tmp_path / "pipe.cpp")
    with (tmp_path / "huge.cpp").open("wb") as huge:
        huge.truncate(9 << 20)
    with pytest.raises(UnreadableSource, match=why):
        source_at(recorded, Frame(f"{tmp_path / name}:1", ""))
