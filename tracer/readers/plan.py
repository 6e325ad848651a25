"""Chooses the reader for each input, by content."""

from collections.abc import Callable, Sequence

from hipscope.tracer.readers.collectives.flight_recorder import is_dump, read_dump
from hipscope.tracer.readers.forms import form_of
from hipscope.tracer.readers.inputs import Input, Progress, ReadTask
from hipscope.tracer.readers.profilers.recognise import profiler_tasks
from hipscope.tracer.readers.text_logs import read_text
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.record_files import MAGIC, has_pending


def plan(inputs: Sequence[Input]) -> list[ReadTask]:
    dumps = {file: ReadTask((file,), read_dump) for file in inputs if is_dump(file.head)}
    tasks = [*dumps.values(), *profiler_tasks([file for file in inputs if file not in dumps])]
    taken = {file for task in tasks for file in task.inputs}
    others = (file for file in inputs if file not in taken)
    return tasks + [ReadTask((file,), _reader(file)) for file in others]


def _reader(file: Input) -> Callable[[tuple[Input, ...], Part, Progress], None]:
    if file.head.startswith(MAGIC) or (not file.head and has_pending(file.path)):
        return _read_recording
    return _pass_over if form_of(file.head) else read_text


def _read_recording(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    from hipscope.tracer.readers.recording.reader import read_recording  # it loads numpy

    read_recording(inputs[0], part, progress)


def _pass_over(inputs: tuple[Input, ...], part: Part, _progress: object) -> None:
    """Programs and pictures lie beside the logs in a job's folder, so only what may hide a log is a problem."""
    form = form_of(inputs[0].head)
    note_other_file(part, inputs[0].name, [form.refusal] if form and form.is_packed else [])


def note_other_file(part: Part, name: str, damage: list[str]) -> None:
    source = part.sources[part.add_source(name, "other file", has_lines=False)]
    source.recognised, source.damage = False, damage
