"""The README of a reproducer."""

from importlib.metadata import version

from hipscope.tracer.base.findings import Report
from hipscope.tracer.export.reproducer import SOURCE, Reproducer
from hipscope.tracer.export.reproducer.program import FIX_OPTION
from hipscope.tracer.model.calls.processes import process_row
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import DEVICES
from hipscope.views.reports.markdown import as_text, fenced, finding_blocks

_MOST_COMPILERS = 4


def bug_report(run: Run, report: Report, made: Reproducer) -> str:
    blocks = [
        f"# {as_text(made.finding.title)}",
        "\n".join(f"- {as_text(f'{name}: {value}')}" for name, value in _versions(run, made)),
        "## What is wrong",
        f"hipscope reported this {made.finding.severity} in a recording of the original program. Buffers and streams "
        f"have the same numbers in `{SOURCE}`.",
        *finding_blocks(report, made.finding)[1:],
        "## To reproduce it",
        f"`{SOURCE}` has only the steps that this needs. Run these commands in its folder. The program needs no "
        f"hipscope, but may print nothing by itself. Recorded, it gives `{made.finding.rule}` again.",
        fenced([made.build, made.run, made.record], "sh"),
        as_text(made.caveat),
    ]
    if made.fix:
        blocks.append(f"`{FIX_OPTION}` applies the fix, and the finding goes. {as_text(made.fix)}")
        blocks.append(fenced([f"{made.record} {FIX_OPTION}"], "sh"))
    blocks += "## What this folder holds", contents(made)
    return "\n\n".join(filter(None, blocks)) + "\n"


def contents(made: Reproducer) -> str:
    data = "Buffers are filled with made-up data, and none of the program's."
    if not made.code_objects:
        return data
    return f"The folder holds kernel code ({', '.join(made.code_objects)}), for the recorded kind of GPU only. {data}"


def _versions(run: Run, made: Reproducer) -> list[tuple[str, str]]:
    process = made.finding.processes[0]
    devices = run.recorded(DEVICES).filter(process=process).select("name", "arch").unique(maintain_order=True)
    gpus = [", ".join(filter(None, row)) for row in devices.collect().rows()]
    return [
        ("GPU", "; ".join(filter(None, gpus)) or "unknown"),
        ("HIP", process_row(run, process)["hip_version"] or "unknown"),
        *(("Kernels' compiler", name) for name in made.compilers[:_MOST_COMPILERS]),
        ("hipscope", version("hipscope")),
    ]
