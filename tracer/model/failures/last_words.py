"""The last that is known of each process, for whoever waited for it in vain."""

from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import messages, process_table, processes
from hipscope.tracer.model.calls.quoting import quoted
from hipscope.tracer.model.failures.endings import WORK, crashes, open_calls
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.events import CALLS

_OF_COLLECTIVES = r"NCCL (?:INFO|WARN)|ProcessGroupNCCL|^frame #\d+: |^#\d+ .* from "


class LastWords(NamedTuple):
    doing: str
    evidence: Evidence
    is_from_hip: bool


def last_words(run: Run) -> dict[int, LastWords]:
    """The HIP call that it was inside, or else its last that gave work or waited, or else its last line of output."""
    output = messages(run).filter(~pl.col("text").str.contains(_OF_COLLECTIVES)).unique("process", keep="last")
    found = {row["process"]: (f"Its last output is {in_quotes(row['text'])}.", row) for row in output.to_dicts()}
    of_hip = _of_hip(run) if run.has(CALLS) else {}
    endings = _endings(run)
    return {
        process: LastWords(
            sentences(doing, endings.get(process)), quoted(run, Evidence(event=row["id"]), row), process in of_hip
        )
        for process, (doing, row) in (found | of_hip).items()
        if not processes(run)[process].is_mixed
    }


def _of_hip(run: Run) -> dict[int, tuple[str, dict[str, int]]]:
    """PyTorch's watchdog polls events to the end, which says nothing of the program."""
    calls = operations(run).filter(
        is_action(*WORK, Action.SYNC_DEVICE, Action.SYNC_STREAM, Action.ALLOCATE, Action.FREE)
    )
    last = {
        row["process"]: ("Its last work or wait was", row) for row in calls.unique("process", keep="last").to_dicts()
    }
    last |= {one.call["process"]: ("It was inside", one.call) for one in open_calls(run)}
    kernels = dict(dispatches(run).unique("process", keep="last").select("process", "kernel").rows())
    return {
        process: (f"{words} {row['name']}{_after(kernels[process]) if process in kernels else ''}.", row)
        for process, (words, row) in last.items()
    }


def _after(kernel: str | None) -> str:
    return f", and its last kernel {naming.kernel(kernel)}"


def _endings(run: Run) -> dict[int, str]:
    statuses = process_table(run).drop_nulls("exit_status").select("process", "exit_status").rows()
    exited = {process: f"It exited with status {status}." for process, status in statuses}
    return exited | {process: f"It crashed: {in_quotes(crash.said)}." for process, crash in crashes(run).items()}
