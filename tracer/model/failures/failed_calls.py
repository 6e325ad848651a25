"""Every failed HIP call that the input tells of, with the lines that give its cause and the kind of failure it is.

A failure is known from its call, from a return whose entry the log lacks, or only from the program's own message.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import polars as pl

from hipscope.tracer.model.calls.gaps import has_gap
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.endings import LAST_ERROR_READERS, aborts_after
from hipscope.tracer.model.failures.error_lines import Line, error_lines, error_lines_between
from hipscope.tracer.model.failures.reports import reported_statuses, says_error
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import ACTIONS, SUCCESS, Action, names_of
from hipscope.tracer.rocm.notices import FROM_ROCM
from hipscope.tracer.rocm.statuses import HIP_MEANINGS, hip_status_in
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.schema import BLOCK, GROUPS


class FailureKind(Enum):
    """Each has the one rule that reports it."""

    EXPECTED = auto()
    """An answer to a question, or one try of several. Correct programs get these."""
    START = auto()
    CODE = auto()
    MEMORY = auto()
    LAUNCH = auto()
    STREAM_CAPTURE = auto()
    HOSTCALL = auto()
    BAD_ADDRESS = auto()
    EXCEPTION = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Failure:
    """The first of a process's like failures."""

    event: int
    process: int
    status: str
    name: str = ""
    """The call. Empty if only the program's message is known."""
    repeats: int = 1
    call: Row = field(default_factory=dict)
    """Its row of `calls`, if the log has its entry."""
    causes: tuple[Line, ...] = ()
    """What the runtime said while it failed."""
    report: Line | None = None
    """The program's own message about this status."""
    kind: FailureKind = FailureKind.OTHER
    ends_in_abort: bool = False
    """The process aborted after it, and had done no more work."""

    @property
    def action(self) -> Action | None:
        return ACTIONS.get(self.name.removesuffix("_spt"))

    @property
    def is_fatal(self) -> bool:
        """The program took it for an error."""
        return self.ends_in_abort or (self.report is not None and says_error(self.report.text))

    @property
    def returned_at(self) -> int:
        """Its place among the process's calls."""
        return self.call.get("end_id") or self.event

    def cause(self, pattern: str) -> re.Match[str] | None:
        return next(filter(None, (re.search(pattern, line.text) for line in self.causes)), None)


CANNOT_START = r"hsa_init failed|create blit kernels|undefined hidden symbol: __amd_|open /dev/kfd|ROCk module is NOT"
NO_HOSTCALL = r"hostcall not supported"
OVER_BOUNDS = r"Launch params \((\d+), (\d+), (\d+)\) are larger than launch bounds \((\d+)\) for kernel (\S+)"
TOO_MUCH_SCRATCH = r"Scratch size \((\d+)\) exceeds max allowed \((\d+)\) for kernel : (\S+)"
WRONG_ISA = r"program ISA (\S+) is not compatible with the device ISA ?(\S*)"
TENSILE_OBJECT = r"Cijk_|TensileLibrary|Kernels\.so|(?:rocblas|hipblaslt|hipsparselt)[/\\]"
SMALLEST_LDS_BYTES = 64 << 10

_MOST_PER_PROCESS = 100
_CHATTER = r"Unique FDs are closed|UpdateStreams failed|Unknown Event Type|SDMA engine|Returned hipError|^\s*$"
_QUESTIONS = re.compile(
    r"PointerGetAttribute|hipMemGetAddressRange|hipMemPtrGetInfo|hipHostGet(?:DevicePointer|Flags)|GetProcAddress"
    r"|hipDeviceGetAttribute|hipStreamIsCapturing|hipStreamGetCaptureInfo|hipGraphExecUpdate|hipMemRangeGetAttribute"
    r"|hipMemRetainAllocationHandle|hipCtxGet|hipCtxPopCurrent"
)
_ANSWERS = (
    "hipErrorNotReady",
    "hipErrorPeerAccessAlreadyEnabled",
    "hipErrorPeerAccessNotEnabled",
    "hipErrorDeinitialized",
)
_LOOKUPS_BY_NAME = ("hipModuleGetFunction", "hipModuleGetGlobal", "hipModuleLoad")
_LOOKUPS = (*_LOOKUPS_BY_NAME, "hipModuleLoadData", "hipModuleLoadDataEx")
_MISSES = ("hipErrorNotFound", "hipErrorFileNotFound", "hipErrorSharedObjectInitFailed")
_BY_STATUS = {
    **dict.fromkeys(("NoDevice", "NotInitialized", "InsufficientDriver"), FailureKind.START),
    **dict.fromkeys(("InvalidDeviceFunction", "NoBinaryForGpu", "InvalidImage", "InvalidKernelFile"), FailureKind.CODE),
    "SharedObjectInitFailed": FailureKind.CODE,
    "OutOfMemory": FailureKind.MEMORY,
    **dict.fromkeys(("InvalidConfiguration", "LaunchOutOfResources", "CooperativeLaunchTooLarge"), FailureKind.LAUNCH),
    "IllegalAddress": FailureKind.BAD_ADDRESS,
    **dict.fromkeys(("Assert", "LaunchFailure", "LaunchTimeOut", "ECCNotCorrectable"), FailureKind.EXCEPTION),
}
_RETURN = re.compile(r"(?:^|\s)(_*hip\w+): Returned (hipError\w+)")


@per_run
def failures(run: Run) -> list[Failure]:
    """By event. A `hipPeekAtLastError` that only repeats an earlier failure is left out."""
    logged = sorted([*_failed_calls(run), *_lone_returns(run)], key=lambda failure: failure.event)
    originals = {(f.process, f.status) for f in logged if f.name not in LAST_ERROR_READERS}
    logged = [f for f in logged if f.name not in LAST_ERROR_READERS or (f.process, f.status) not in originals]
    found = _with_reports(run, [replace(failure, kind=_kind(run, failure)) for failure in logged])
    return _with_aborts(run, sorted(found, key=lambda failure: failure.event))


def _with_aborts(run: Run, found: list[Failure]) -> list[Failure]:
    """Of a process's last failures, the first is the one that it gave up on."""
    blamed: dict[int, Failure] = {}
    for failure in found:
        if failure.call and failure.kind is not FailureKind.EXPECTED and aborts_after(run, failure.call):
            blamed.setdefault(failure.process, failure)
    return [replace(one, ends_in_abort=True) if blamed.get(one.process) is one else one for one in found]


def failures_of(run: Run, kind: FailureKind) -> list[Failure]:
    return [failure for failure in failures(run) if failure.kind is kind]


def first_failures(run: Run, kind: FailureKind) -> dict[int, Failure]:
    """By process."""
    return {failure.process: failure for failure in reversed(failures_of(run, kind))}


def failures_after(run: Run, failure: Failure) -> list[Failure]:
    """Those of its process."""
    return [later for later in failures(run) if later.process == failure.process and later.event > failure.event]


def _failed_calls(run: Run) -> list[Failure]:
    """Calls are alike if they fail in one way, at one site, for one kernel and shape or one name that they look up."""
    name = pl.col("name")
    failed = run.recorded(CALLS).filter(pl.col("domain") == "hip", pl.col("status") != SUCCESS)
    if failed.select("id").head(1).collect().is_empty():
        return []
    subject = (
        pl.when(name.is_in(names_of(Action.LAUNCH)))
        .then(pl.col("object_address").cast(pl.String))
        .when(name.is_in(_LOOKUPS_BY_NAME) & ~pl.col("args").str.contains(TENSILE_OBJECT))
        .then(pl.col("args").str.split(", ").list.last())
        .alias("subject")
    )
    alike = ("process", "name", "status", "site", subject, *GROUPS, *BLOCK, "shared_bytes")
    firsts = failed.group_by(alike).agg(pl.col("id").min(), repeats=pl.len()).sort("id")
    firsts = firsts.filter(pl.int_range(pl.len()).over("process", "name") < _MOST_PER_PROCESS)
    calls = failed.join(firsts.select("id", "repeats"), on="id").collect()
    return [
        Failure(row["id"], row["process"], row["status"], row["name"], row["repeats"], row, _inside(run, row))
        for row in calls.iter_rows(named=True)
    ]


def _inside(run: Run, call: Row) -> tuple[Line, ...]:
    lines = error_lines_between(run, call["process"], call["id"], call["end_id"] or call["id"])
    return _telling([line for line in lines if line.thread in (call["thread"], None)])


def _telling(lines: list[Line]) -> tuple[Line, ...]:
    return tuple(line for line in lines if not re.search(_CHATTER, line.text))


def _lone_returns(run: Run) -> list[Failure]:
    """Failed returns whose entry the log lacks. A `…_common` is an inner step of a call that returns too."""
    found = []
    for line in error_lines(run):
        returned = _RETURN.search(line.text)
        if returned and returned[2] in HIP_MEANINGS and not returned[1].endswith("_common"):
            earlier = run.recorded(CALLS).filter(pl.col("process") == line.process, pl.col("end_id") < line.event)
            since = earlier.select(pl.col("end_id").max()).collect().item() or 0
            causes = _telling(error_lines_between(run, line.process, since, line.event))
            found.append(Failure(line.event, line.process, returned[2], returned[1], line.repeats, causes=causes))
    return found


def _with_reports(run: Run, logged: list[Failure]) -> list[Failure]:
    """A launcher may label a program's message and not the runtime's lines, so statuses are matched across the run."""
    reports = reported_statuses(run)
    found = list(logged)
    for status in dict.fromkeys(status for _, status in reports):
        lines = [line for (_, reported), line in reports.items() if reported == status]
        same = [index for index, failure in enumerate(logged) if failure.status == status]
        unexpected = [index for index in same if logged[index].kind is not FailureKind.EXPECTED]
        for index in unexpected:
            found[index] = replace(logged[index], report=lines[0])
        # Only harmless calls returned it, so the program tripped over what the last of them left behind.
        if same and not unexpected and says_error(lines[0].text):
            found[same[-1]] = replace(logged[same[-1]], report=lines[0])
        if not same:
            found += filter(None, (_only_reported(run, status, line) for line in lines))
    return found


def _only_reported(run: Run, status: str, line: Line) -> Failure | None:
    process = processes(run)[line.process]
    if (process.logs_calls or status in _ANSWERS) and not says_error(line.text):
        return None
    earlier = [] if process.logs_calls else error_lines_between(run, line.process, 0, line.event)
    of_rocm = (cause for cause in earlier if cause.level is not None or re.search(FROM_ROCM, cause.text))
    causes = _telling([cause for cause in of_rocm if not hip_status_in(cause.text) and "Cijk_" not in cause.text])
    failure = Failure(line.event, line.process, status, repeats=line.repeats, causes=causes, report=line)
    return replace(failure, kind=_kind(run, failure))


def _kind(run: Run, failure: Failure) -> FailureKind:
    status = failure.status.removeprefix("hipError")
    if failure.cause(CANNOT_START):
        return FailureKind.START
    if failure.cause(NO_HOSTCALL):
        return FailureKind.HOSTCALL
    if failure.cause(r"Launch params \(") or failure.cause(TOO_MUCH_SCRATCH):  # the line may be cut
        return FailureKind.LAUNCH
    if failure.name and _is_expected(run, failure):
        return FailureKind.EXPECTED
    if "Capture" in status:
        return FailureKind.STREAM_CAPTURE
    if failure.action is Action.LAUNCH or "KernelNode" in failure.name:
        asks_too_much = status == "OutOfMemory" and (failure.call.get("shared_bytes") or 0) > SMALLEST_LDS_BYTES
        if status == "InvalidValue" or asks_too_much:
            return FailureKind.LAUNCH
    return _BY_STATUS.get(status, FailureKind.OTHER)


def _is_expected(run: Run, failure: Failure) -> bool:
    if _BY_STATUS.get(failure.status.removeprefix("hipError")) in (
        FailureKind.START,
        FailureKind.BAD_ADDRESS,
        FailureKind.EXCEPTION,
    ):
        return False
    if failure.status in _ANSWERS or _QUESTIONS.search(failure.name):
        return True
    if failure.name in LAST_ERROR_READERS:  # the call that set it is not in the log, and may have been a question
        return failure.status in ("hipErrorInvalidValue", *_MISSES)
    return failure.name in _LOOKUPS and _is_one_try(run, failure)


def _is_one_try(run: Run, failure: Failure) -> bool:
    """Tensile asks each module for a kernel, and loads each xnack variant, until one answers."""
    if not failure.call:
        return failure.status in _MISSES
    if isas := failure.cause(WRONG_ISA):
        return len(set(re.findall(r"gfx\w+", isas[0]))) == 1
    arguments = failure.call["args"] or ""
    if re.search(TENSILE_OBJECT, arguments) or has_gap(run, failure.process, failure.event):
        return True
    later = run.recorded(CALLS).filter(
        pl.col("id") > failure.event, process=failure.process, name=failure.name, status=SUCCESS
    )
    if "Get" in failure.name:
        later = later.filter(pl.col("args").str.ends_with(arguments.rpartition(",")[2]))
    return not later.head(1).collect().is_empty()
