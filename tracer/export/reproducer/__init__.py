"""Cuts a finding out of a recording, as a HIP program that stands alone. docs/export.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Finding
from hipscope.tracer.base.prose import listed
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.faults import RECIPES
from hipscope.tracer.export.reproducer.program import FIX_OPTION, Program
from hipscope.tracer.export.reproducer.races import RACES
from hipscope.tracer.export.reproducer.refusal import RECORD_AGAIN, Irreproducible
from hipscope.tracer.export.scrubbing import without_folders
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import UnreadableCode

SOURCE, README = "repro.cpp", "README.md"
MEMBERS = (SOURCE, README, "kernels-*.hsaco")
_MOST_LISTED = 20


@dataclass(frozen=True)
class Reproducer:
    finding: Finding
    """Without the folders of its paths."""
    source: str
    code_objects: dict[str, bytes]
    """By the name of their file."""
    compilers: list[str]
    """Those that made the code objects."""
    build: str
    run: str
    record: str
    """The commands that build it, run it, and give its finding."""
    caveat: str
    """How it differs from the original, where that may matter."""
    fix: str | None
    """What `FIX_OPTION` does. None if no change to the program is known to help."""


def chosen_finding(findings: Sequence[Finding], choice: str | None) -> Finding:
    """By its place in the report from 1, its rule or its fingerprint."""
    if not findings:
        raise HipscopeError("There is no finding to reproduce. For a bug report without one, use --to bundle.")
    for number, finding in enumerate(findings, 1):
        if choice in (None, str(number), finding.rule, finding.fingerprint):
            return finding
    known = [f"{number} ({finding.rule})" for number, finding in enumerate(findings, 1)]
    raise HipscopeError(f"There is no finding {choice}. Give --finding one of {listed(known, _MOST_LISTED)}.")


def reproducer(run: Run, finding: Finding) -> Reproducer:
    try:
        return _reproducer(run, finding)
    except (Irreproducible, UnreadableCode) as error:
        why = error if isinstance(error, Irreproducible) else f"A kernel cannot be loaded, since {error}."
        instead = "Choose another with --finding, or report it with --to bundle."
        raise HipscopeError(f"Cannot reproduce {naming.label(finding)} {finding.title}. {why} {instead}") from error


def _reproducer(run: Run, finding: Finding) -> Reproducer:
    if finding.rule not in RECIPES:
        raise Irreproducible(f"There are reproducers only for {listed(sorted(RECIPES), len(RECIPES))}.")
    if not processes(run)[finding.processes[0]].is_recorded:
        raise Irreproducible(f"A log or a profiler's file has no kernel code. {RECORD_AGAIN}")
    program = Program(run, finding.processes[0], are_blocks_apart=finding.rule not in RACES)
    fix = RECIPES[finding.rule](program, finding)
    build = " ".join([f"hipcc {SOURCE} -o repro", *(f"-l{name}" for name in program.libraries)])
    command = "mpirun -n 1 ./repro" if "mpi" in program.libraries else "./repro"
    heading = [
        f"Build: {build}",
        f"{naming.label(finding)} {finding.title}",
        f"Run {command} in this folder. Its buffers hold made-up data. {README} has the report.",
        f"{FIX_OPTION} applies the fix. {fix}" if fix else "",
    ]
    lines = [*(line for text in heading for line in cpp.comment(text)), *program.source(has_fix=bool(fix))]
    return Reproducer(
        finding=_shareable(finding),
        source="\n".join(lines) + "\n",
        code_objects=program.kernels.files(),
        compilers=program.kernels.compilers(),
        build=build,
        run=command,
        record=" ".join(filter(None, ["hipscope record", program.record_option, "--", command])),
        caveat=program.caveat,
        fix=fix,
    )


def _shareable(finding: Finding) -> Finding:
    evidence = (
        replace(item, file=PurePath(item.file).name, text=without_folders(item.text)) for item in finding.evidence
    )
    texts = {name: without_folders(getattr(finding, name)) for name in ("subject", "explanation", "fix")}
    return replace(finding, evidence=tuple(evidence), **texts)  # type: ignore[arg-type]
