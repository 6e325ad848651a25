"""Chooses the reader for each input, by content."""

from collections.abc import Sequence

from hipscope.tracer.readers.inputs import Input, ReadTask
from hipscope.tracer.readers.profilers.recognise import profiler_tasks
from hipscope.tracer.readers.text_logs import read_text
from hipscope.tracer.storage.part import Part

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


def plan(inputs: Sequence[Input]) -> list[ReadTask]:
    tasks = profiler_tasks(inputs)
    taken = {file for task in tasks for file in task.inputs}
    others = (file for file in inputs if file not in taken)
    return tasks + [ReadTask((file,), _pass_over if file.head.startswith(_BINARY) else read_text) for file in others]


def _pass_over(inputs: tuple[Input, ...], part: Part, _progress: object) -> None:
    number = part.add_source(inputs[0].name, "other file", has_lines=False)
    part.sources[number].recognised = False
