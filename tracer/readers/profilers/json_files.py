"""Reads a JSON trace: rocprofv3's own, or Chrome trace events from Kineto or rocprof v1."""

import re
from typing import Any

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.profilers.assemble import assemble
from hipscope.tracer.readers.profilers.json_stream import Broken, JsonStream, TooBig
from hipscope.tracer.readers.profilers.kineto import HEADER_KEYS, Kineto
from hipscope.tracer.readers.profilers.profile import Profile
from hipscope.tracer.readers.profilers.rocprof_v1 import V1Events
from hipscope.tracer.readers.profilers.rocprofv3_json import WRONG_SHAPE, Results
from hipscope.tracer.readers.text.decoding import as_utf8
from hipscope.tracer.storage.part import Part

_EVENT_START = re.compile(r'\{\s*"(?:ph|name)"\s*:')


def read(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    profile = Profile(part, part.add_source(file.name, "other JSON", has_lines=False))
    stream = JsonStream(as_utf8(file.blocks(profile.note, progress), file.head))
    document = _Document(stream, profile)
    try:
        document.read()
    except Broken as broken:
        profile.note(f"It {broken}. The records before that were read.")
    except TooBig as limit:
        raise HipscopeError(f"{file.name} {limit}, which no trace does. Give the profiler's own file.") from limit
    if stream.skipped:
        profile.about.unknown += stream.skipped
        profile.note(f"Left out {stream.skipped:,} of its records, which are not valid JSON.")
    document.finish()


class _Document:
    def __init__(self, stream: JsonStream, profile: Profile) -> None:
        self._stream, self._profile = stream, profile
        self._header: dict[str, Any] = {}
        self._kineto, self._v1 = Kineto(self._header), V1Events()
        self._results: list[Results] = []
        self._has_events = False

    def read(self) -> None:
        stream = self._stream
        if stream.peek() == "[":
            self._read_events()
            return
        for key in stream.keys():  # noqa: SIM118
            if key == "traceEvents":
                self._read_events()
            elif key == "rocprofiler-sdk-tool":
                for _ in stream.elements():
                    self._results.append(Results(Profile(self._profile.part, numbers_hip_streams=True)))
                    self._results[-1].read(stream)
            elif key in HEADER_KEYS or key == "otherData":
                self._header[key] = stream.value()
            else:
                stream.skip()

    def _read_events(self) -> None:
        self._has_events = True
        for event in self._stream.records(_EVENT_START):
            try:
                if not self._kineto.take(event):
                    self._v1.take(event)
            except WRONG_SHAPE:
                self._profile.about.unknown += 1

    def finish(self) -> None:
        profile = self._profile
        if self._results:
            profile.about.format = "rocprofv3 JSON"
            for results in self._results:
                assemble(results.finish())
        elif self._v1.is_used:
            profile.about.format = "rocprof v1 JSON"
            self._v1.finish(profile, self._header.get("otherData"))
            assemble(profile)
        elif self._kineto.is_used:
            profile.about.format = "Kineto"
            self._kineto.finish(profile)
            assemble(profile)
        elif self._has_events:
            profile.refuse(
                "It is a trace with no HIP call and no kernel in it. With PyTorch, profile with "
                "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]."
            )
        else:
            profile.about.recognised = False
