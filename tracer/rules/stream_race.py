from hipscope.tracer.base.findings import Finding
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.races.grading import Grade
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.common.racing import Race, check_races
from hipscope.tracer.rules.rule import Results, Rule


def _check(run: Run) -> Results:
    return check_races(run, RULE.id, _finding)


def _finding(run: Run, race: Race) -> Finding:
    first, second = race.first, race.second
    may = "may race" if race.grade is Grade.POSSIBLE else "race"
    effect = "So the result depends on timing."
    if second.verb == "frees":
        effect = "The pool can hand the block out again while A still uses it."
    return race.finding(
        title=f"{first.stream_name} and {second.stream_name} {may} on {race.buffer_name}",
        subject="   ".join(
            naming.stream(run, race.process, side.stream, with_address=True) for side in (first, second)
        ),
        why=effect,
        fix=f"Add {race.where_to_wait}",
    )


RULE = Rule(
    id="stream-race",
    rank=24,
    summary="Two streams use the same memory, one of them writing, and nothing orders them",
    doc="""
    Work on different streams is ordered only by events, by host waits, and by the implicit waits between the null
    stream and blocking streams. Without one of those, a kernel can read an input before its upload ends, a download
    can see half a result, or `hipFreeAsync` can give away a block that is in use. Every call succeeds, and streams
    that share a hardware queue hide the fault until the timing changes.

    It covers kernels, copies, fills, graph launches, pool allocations and frees, and GEMM operands. With a kernel's
    [code](../kernel-code.md), from a recording or `--binary`, its bytes are compared:

    | Evidence | Reported as |
    |---|---|
    | Both surely touch one byte, and one writes it | error; proven in a recording, else likely |
    | One surely uses the buffer, at addresses that depend on data, and the other touches all of it | error, likely |
    | One's bytes depend on data, and the other touches about all that it could | warning, likely |
    | They meet for some data; or a kernel waits for a flag, which may order them | note, possible |

    A log alone shows a kernel's pointers but not what it does with them, so that is guessed:

    | Evidence | Reported as |
    |---|---|
    | A copy, fill, pool free or GEMM output writes where a kernel's pointer points | error, likely |
    | A kernel's only pointer that is not const, against a copy or another kernel's use | warning, likely |
    | One of several such, if the kernel marks its inputs const or is the first to touch the buffer | warning, likely |
    | A copy of a large part of a buffer, against a kernel with a thread for each element of it | warning, likely |
    | No evidence of a write; atomics, offsets, a mask, a halo or signalling could explain it | note, possible |
    | A host function or a graph's event node could order it; lines are missing | note, possible |

    For a guess, pointers must be equal, or lie in an exact range. Sharing an allocation is not enough. What a program
    calls its kernels and types decides nothing. A successful `hipEventQuery` counts as a wait. RCCL's kernels take
    their turn on a stream, and [a recording](../many-ranks.md#races-with-collectives) has their bytes.

    A block that [an allocator](../python.md) hands out again while another stream still uses it is a race between its
    two owners. In PyTorch that is a forgotten `record_stream`.

    It needs HIP calls and kernel arguments: `AMD_LOG_LEVEL=3`, or 4 from ROCm 7.1. It cannot see pointers held in
    device memory, or the host's own reads and writes. Without code, a pointer inside a struct gives at most a
    note. It finds a missing edge inside a captured graph of up to 64
    nodes, but not in one built node by node. It describes the program without the waits that `HIP_LAUNCH_BLOCKING`
    and `AMD_SERIALIZE_KERNEL` add.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
