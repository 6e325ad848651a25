from hipscope.tracer.base.findings import Evidence, Finding, Reference
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.races.grading import Grade
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.common.racing import Race, check_races
from hipscope.tracer.rules.rule import Results, Rule

_DOT_MEMSET = Reference(
    "rocBLAS cleared dot's result on the null stream, which broke rocSOLVER's potrf",
    "https://github.com/ROCm/rocBLAS/pull/1362",
    affected="before ROCm 5.3",
    fixed="ROCm 5.3",
)
_RESULT_COPY = Reference(
    "rocBLAS copied results to the host on the null stream",
    "https://github.com/ROCm/rocBLAS/pull/2156",
    affected="before ROCm 6.1",
    fixed="ROCm 6.1",
)


def _check(run: Run) -> Results:
    return check_races(run, RULE.id, _finding)


def _finding(run: Run, race: Race) -> Finding:
    is_null = streams(run).filter(process=race.process, stream=race.first.stream)["kind"].item() == StreamKind.NULL
    null, other = (race.first, race.second) if is_null else (race.second, race.first)
    letter = "A" if is_null else "B"
    library = null.library_call or ("rocBLAS" if null.role == "workspace" else None)
    own_fault = (
        f"Queue {letter} on {other.stream_name} too, create that stream without hipStreamNonBlocking, "
        f"or add {race.where_to_wait}"
    )
    library_fault = (
        f"{library} issued {letter} on the null stream, so the fault is the library's. Upgrade it, or give it a "
        "blocking stream (hipStreamCreate), which is ordered with the null stream."
    )
    known = {"hipMemset": (_DOT_MEMSET,), "hipMemcpy": (_RESULT_COPY,)}.get(null.name, ())
    made = streams(run).filter(process=race.process, stream=other.stream)["created"].item()
    return race.finding(
        title=(
            f"{null.label} on the null stream {'may race' if race.grade is Grade.POSSIBLE else 'races'} with "
            f"non-blocking {other.stream_name} on {race.buffer_name}"
        ),
        subject=naming.stream(run, race.process, other.stream, with_address=True),
        why=(
            "A stream made with hipStreamNonBlocking neither waits for the null stream nor is waited for by it, so "
            "code that is right on a blocking stream gives wrong results here."
        ),
        fix=library_fault if library else own_fault,
        references=known if null.role == "workspace" else (),
        more_evidence=(Evidence(f"{other.stream_name} is created non-blocking", made),) if made else (),
    )


RULE = Rule(
    id="null-stream-race",
    rank=22,
    summary="Null-stream work and a non-blocking stream use the same memory, and nothing orders them",
    doc="""
    The null stream is ordered with blocking streams, but not with one made with `hipStreamNonBlocking`, as PyTorch's
    side streams are. Code that relies on that order, knowingly or not, goes wrong only on a non-blocking stream.

    The usual forms are `hipMemcpy` of a result that the stream is still computing, and `hipMemset` or a
    device-to-device `hipMemcpy` before a kernel on the stream: from ROCm 5.4 and 5.6 those two return before they
    finish. Libraries have had the same fault inside their calls, as rocSOLVER's `potrf` did. Null-stream work in a
    handle's workspace is pinned on the library; in a recording, so is any made inside a library call.

    Pairs are found and graded as for `stream-race`. A stream whose creation is not in the log is taken to be
    blocking. hipBLASLt's clearing of its own counters when a handle is created is not reported.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
