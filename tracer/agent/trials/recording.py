"""Whether recording works here: a small race is recorded, and must be found."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hipscope.tracer.agent.doctor import Diagnosis, find_runtime
from hipscope.tracer.agent.probe import probe
from hipscope.tracer.agent.recorder import Recorder, ending_of
from hipscope.tracer.agent.trials import race_script
from hipscope.tracer.agent.variables import Layer
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.storage.part import problems_of
from hipscope.tracer.tables.events import CALLS

_SUBJECT = "Planted race"
_REPORT = "Please report it, with the output of `hipscope doctor --test`."


def try_recording() -> Iterator[Diagnosis]:
    if (runtime := find_runtime(probe())) is None:
        yield Diagnosis(_SUBJECT, False, "Not tested, since no HIP runtime was found.")
        return
    with tempfile.TemporaryDirectory(prefix="hipscope-") as scratch, Path(os.devnull).open("rb+") as nothing:
        command = [sys.executable, "-P", race_script.__file__, str(runtime)]
        recorder = Recorder(command, Path(scratch, "capture"), layer=Layer.GPU, limit_bytes=1 << 30)
        recorder.start(stdin=nothing, output=nothing)
        status, result = recorder.wait(), recorder.finish()
        if status != 0 or not result.has_capture:
            yield Diagnosis(_SUBJECT, False, f"Its program {ending_of(status)}. Check that `rocminfo` lists a GPU.")
            return
        run = open_run([recorder.folder])
        is_found = "stream-race" in [finding.rule for finding in check(run).findings]
        yield Diagnosis(_SUBJECT, is_found, "It was recorded and found." if is_found else f"It was missed. {_REPORT}")
        yield from _layers(run, sentences(recorder.notice, *result.notices, *problems_of(run.parts)) or _REPORT)


def _layers(run: Run, why_not: str) -> Iterator[Diagnosis]:
    kernels = dispatches(run)
    has_code = kernels["code"].count() > 0
    has_sites = run.recorded(CALLS).collect()["site"].count() > 0
    for subject, has_delivered, what in (
        ("Layer library", has_sites and has_code, "calls with their stacks, and kernels with their arguments and code"),
        ("Layer gpu", kernels["end_ns"].count() > 0, "GPU times"),
    ):
        yield Diagnosis(subject, has_delivered, f"It delivered {what}." if has_delivered else why_not)
