"""The table of HIP calls, against what the installed runtime exports and logs."""

import subprocess

import polars as pl
import pycxxfilt
import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.rocm.calls import ACTIONS
from hipscope.tracer.rocm.other_calls import is_harmless
from hipscope.tracer.tables.events import CALLS


@pytest.mark.nullgpu
def test_every_function_of_the_runtime_is_modelled_or_harmless(nullgpu):
    listing = ["nm", "--dynamic", "--defined-only", "--format=posix", nullgpu.library("amdhip64")]
    symbols = [line.split() for line in subprocess.check_output(listing, text=True).splitlines()]
    functions = {name.partition("@")[0] for name, kind, *_ in symbols if kind == "T"}
    names = {(pycxxfilt.demangle(name) or name).partition("(")[0].removesuffix("_spt") for name in functions}
    assert "hipMalloc" in names
    assert sorted(name for name in names if name not in ACTIONS and not is_harmless(name)) == []


@pytest.mark.nullgpu
def test_each_copy_and_fill_is_read_as_it_was_made(nullgpu, tmp_path):
    ran = nullgpu.run("every_move", {"AMD_LOG_LEVEL": "3"})
    assert ran.returncode == 0, ran.stdout
    made = [
        (name, *(None if word == "-" else int(word) for word in words))
        for name, *words in map(str.split, ran.stdout.splitlines())
    ]
    (tmp_path / "moves.log").write_text(ran.stderr)
    calls = open_run([tmp_path / "moves.log"]).recorded(CALLS).filter(pl.col("name").is_in([row[0] for row in made]))
    read = calls.sort("id").select("name", "stream_address", "dst", "src", pl.coalesce("row_bytes", "size_bytes"))
    assert read.collect().rows() == made
