"""Chooses the reader for each input, by content."""

from collections.abc import Sequence

from tracer.readers.inputs import Input, Job
from tracer.readers.profilers.recognise import profiler_jobs
from tracer.readers.text.reader import read_text
from tracer.storage.part import Part

# What lies beside logs in a job's folder, and is not worth reading as text.
_BINARY = (
    b"\x7fELF",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"%PDF",
    b"PK\x03\x04",
    b"\x93NUMPY",
    b"\x89HDF",
    b"ARROW1",
    b"PAR1",
)


def plan(inputs: Sequence[Input]) -> list[Job]:
    jobs = profiler_jobs(inputs)
    taken = {file for job in jobs for file in job.inputs}
    others = (file for file in inputs if file not in taken)
    return jobs + [Job((file,), _pass_over if file.head.startswith(_BINARY) else read_text) for file in others]


def _pass_over(inputs: tuple[Input, ...], part: Part, _progress: object) -> None:
    number = part.add_source(inputs[0].name, "other file", has_lines=False)
    part.sources[number].recognised = False
