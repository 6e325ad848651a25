"""A buffer, stream, event, graph or library handle was used after its release."""

import re

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.guesses import may_be_an_end
from hipscope.tracer.model.access.missing_arguments import processes_omitting_freed_pointers, vanished_arguments
from hipscope.tracer.model.access.terms import ACCESS, Basis
from hipscope.tracer.model.calls.gaps import is_unsure
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.dead_handles import dead_handle_uses
from hipscope.tracer.model.misuse.uses import Use, with_uses
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rules.common import blocks, coverage, dangling, failing
from hipscope.tracer.rules.common.witnesses import argument_named, first_witness, surety
from hipscope.tracer.rules.rule import Lack, Results, Rule

_KEEP_BUFFER = "Release the buffer after its last use, and update every copy of the pointer when it is allocated again."
_OBJECTS = {"stream": "a stream", "event": "an event", "graph": "a graph exec", "handle": "a library handle"}
_DEVICE_SIDES = {"dst": "[Tt]oD|Peer", "src": "DtoH|DtoD|DeviceTo|Peer"}


def _check(run: Run) -> Results:
    if not any(process.logs_calls or process.is_recorded for process in processes(run).values()):
        return
    if len(dead := dead_handle_uses(run)):
        yield from (_of_object(run, use) for use in dangling.first_of_each(dead, "kind", "destroyed"))
    if allocations(run)["destroyed"].count():
        yield from _of_accesses(run)
        yield from filter(None, (_of_call(run, use) for use in _call_uses(run)))
    if len(vanished := vanished_arguments(run)):
        yield from (_of_vanished(run, use) for use in dangling.first_of_each(vanished, "name", "position"))
    if processes_omitting_freed_pointers(run):
        yield Lack("Up to ROCm 6.3 the log leaves out a kernel's freed pointers. ROCm 6.4 and later print them.")


def _of_accesses(run: Run) -> Results:
    stale = accesses(run).filter(pl.col("freed").is_not_null(), ~ACCESS.is_lookalike)
    if stale.is_empty():
        return
    direct = stale.filter(~pl.col("tick").is_in(graphs(run).launches["call"].implode()))
    of_hip = resolve(run, direct, at="event")
    is_released = of_hip["freed"].is_not_null()
    released = direct.with_columns(of_hip).filter(is_released & direct["is_kernel"])
    for rows, finding in ((released, _of_kernel), (direct.filter(~is_released), _of_block)):
        uses = with_uses(run, with_bounds(run, rows))
        firsts = dangling.first_of_each(uses.filter(pl.col("use") >= Use.POSSIBLE), "name", "position", "use")
        yield from filter(None, (finding(run, use) for use in firsts))
        yield from dangling.undecided(uses)


def _call_uses(run: Run) -> list[Row]:
    calls = operations(run).filter(
        is_action(Action.COPY, Action.FILL, Action.FREE, Action.POOL_FREE), pl.col("size_bytes").fill_null(1) > 0
    )
    sides = pl.concat(
        calls.select(
            "process", "name", "failed", "returned", "size_bytes", "action", event="id", address=side, side=pl.lit(side)
        )
        for side in ("dst", "src")
    ).drop_nulls("address")
    stale = sides.hstack(resolve(run, sides, at="event")).drop_nulls("freed")
    return dangling.first_of_each(stale, "name", "side", "failed") if len(stale) else []


def _may_be_reallocated(run: Run, use: Row) -> bool:
    """Whether the log may lack an allocation between the release and the use."""
    between = operations(run).filter(pl.col("id").is_between(use["freed"], use["event"]), process=use["process"])
    asked = between.filter(is_action(Action.ALLOCATE, Action.POOL_ALLOCATE), ~pl.col("failed"))
    sized = allocations(run).drop_nulls("size_bytes")["created"].drop_nulls()
    return not asked["id"].is_in(sized.implode()).all() or is_unsure(run, use["process"], use["freed"], use["event"])


def _of_kernel(run: Run, use: Row) -> Finding | None:
    buffer = dangling.buffer_of(run, use)
    fault = dangling.fault_after(run, use["event"], buffer)
    # The runtime itself disowns any other freed pointer, but goes on printing a pool's blocks.
    is_pooled = buffer["kind"] == "pool"
    is_doubtful = _may_be_reallocated(run, use)
    is_end = use["basis"] == Basis.GUESS and may_be_an_end(run, accesses(run), use)
    if not fault and ((is_pooled and is_doubtful) or is_end):
        return None
    kernel = naming.kernel_in(run, use["name"])
    pointer = naming.pointer(run, use["process"], use["address"], use["buffer"])
    owner = handles(run).filter(process=use["process"], buffer=use["buffer"])
    is_doubtful |= is_pooled and not processes(run)[use["process"]].is_whole
    is_doubtful |= use["use"] == Use.POSSIBLE
    is_proven = use["use"] == Use.SURE and not is_doubtful and surety(run, use)[0] is Confidence.PROVEN
    argument = argument_named(run, use)
    unproven = Severity.WARNING if is_doubtful else Severity.ERROR
    if processes(run)[use["process"]].is_mixed:  # the argument may be that of another process's launch
        unproven = Severity.NOTE
    return Finding(
        rule="use-after-free",
        severity=Severity.ERROR if fault else unproven,
        confidence=Confidence.PROVEN if fault or is_proven else Confidence.LIKELY,
        title=f"{kernel} was given buf {use['buffer']} after it was freed",
        subject=f"{argument}   {naming.stream(run, use['process'], use['stream'])}",
        explanation=sentences(
            dangling.life_of(run, buffer),
            f"It belonged to {owner['library'][0]} handle {owner['handle'][0]}." if len(owner) else None,
            f"Then {failing.call_named(run, use['tick'])} gave {pointer} to {kernel} as {argument}.",
            first_witness(run, use) if use["use"] == Use.SURE else None,
            dangling.effect(fault, use["use"]),
        ),
        fix=_KEEP_BUFFER,
        evidence=(
            Evidence("used", event=use["event"]),
            *dangling.life_evidence(buffer["created"], use["freed"]),
            *dangling.fault_evidence(fault),
        ),
        count=use["repeats"],
        key=f"{naming.kernel(use['name'])} {use['position']}",
        processes=(use["process"],),
        event=use["event"],
        explains=dangling.fault_and_aftermath(run, fault) | {use["event"]},
        picture=MemoryPicture(use["address"], buffer=use["buffer"]),
    )


def _of_block(run: Run, use: Row) -> Finding | None:
    """HIP's buffer is still there, so nothing faults."""
    if use["basis"] == Basis.GUESS and may_be_an_end(run, accesses(run), use):
        return None
    block, name = dangling.buffer_of(run, use), naming.kernel_in(run, use["name"])
    argument = argument_named(run, use) if use["is_kernel"] else ""
    return Finding(
        rule="use-after-free",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        title=f"{name} was given {naming.buffer(block)} after it was freed",
        subject=f"{argument}   {naming.stream(run, use['process'], use['stream'])}".strip(),
        explanation=sentences(
            dangling.life_of(run, block),
            f"Then {failing.call_named(run, use['tick'])} was given a pointer into it.",
            first_witness(run, use) if use["use"] == Use.SURE else None,
            f"That works only until {blocks.allocator_of(block)} hands the memory out again.",
        ),
        fix=f"Keep a reference to the {blocks.noun_for(block)} for as long as its address is in use.",
        evidence=(Evidence("used", event=use["event"]), *dangling.life_evidence(block["created"], use["freed"])),
        count=use["repeats"],
        key=f"{naming.kernel(use['name'])} {use['position']}",
        processes=(use["process"],),
        event=use["event"],
        picture=MemoryPicture(use["address"], buffer=use["buffer"]),
    )


def _means_the_buffer(run: Run, use: Row, call: Row) -> bool:
    """The host can get a freed buffer's addresses for itself, and the log may lack an allocation."""
    if "Capture" in (call["status"] or "") or _may_be_reallocated(run, use):
        return False
    if use["buffer_kind"] == "pool":
        return True
    if use["action"] != Action.COPY:  # these succeed only on memory that the runtime knows
        return use["failed"] or not use["returned"]
    says_device = re.search(_DEVICE_SIDES[use["side"]], f"{call['name']} {call['args']}")
    return bool(says_device) and use["buffer_kind"] != "pinned"


def _of_call(run: Run, use: Row) -> Finding | None:
    call = find_event(run, use["event"])
    if not _means_the_buffer(run, use, call):
        return None
    buffer = dangling.buffer_of(run, use)
    pointer = naming.pointer(run, use["process"], use["address"], use["buffer"])
    is_free = use["action"] in (Action.FREE, Action.POOL_FREE)
    is_sure = _did_harm(run, use)
    return Finding(
        rule="use-after-free",
        severity=Severity.ERROR if is_sure else Severity.WARNING,
        confidence=Confidence.PROVEN if use["failed"] else Confidence.LIKELY,
        title=f"buf {use['buffer']} was freed twice"
        if is_free
        else f"{use['name']} was given buf {use['buffer']} after it was freed",
        explanation=sentences(
            dangling.life_of(run, buffer),
            f"Then {failing.call_named(run, use['event'])} was given {pointer}.",
            _outcome(use, call),
        ),
        fix="Release the buffer once, and set the pointer to null." if is_free else _KEEP_BUFFER,
        evidence=(Evidence("used", event=use["event"]), *dangling.life_evidence(buffer["created"], use["freed"])),
        count=use["repeats"],
        key=f"{use['name']} {use['side']} {call['site']}",
        processes=(use["process"],),
        event=use["event"],
        explains=frozenset([use["event"]]),
        picture=MemoryPicture(use["address"], use["size_bytes"], use["buffer"]),
    )


def _did_harm(run: Run, use: Row) -> bool:
    return use["failed"] or dangling.has_crashed_in(run, use["event"])


def _outcome(use: Row, call: Row) -> str:
    if use["failed"]:
        return f"It returned {call['status']} and did nothing."
    if use["returned"]:
        return "The call did not notice, so it acted on whatever is at that address now."
    return "The call never returned, as when it crashes."


def _of_vanished(run: Run, use: Row) -> Finding:
    buffer, kernel = dangling.buffer_of(run, use), naming.kernel_in(run, use["name"])
    fault = dangling.fault_after(run, use["event"], buffer)
    fault = fault if fault and fault.address is not None else None
    return Finding(
        rule="use-after-free",
        severity=Severity.ERROR if fault else Severity.NOTE,
        confidence=Confidence.LIKELY if fault else Confidence.POSSIBLE,
        title=f"{kernel} {'was' if fault else 'may have been'} given buf {use['buffer']} after it was freed",
        explanation=sentences(
            dangling.life_of(run, buffer),
            f"It was argument {use['position']} of {kernel} before that, and a later launch logs no such argument.",
            "Up to ROCm 6.3 the runtime leaves out a freed pointer, but also a null one.",
            dangling.effect(fault) if fault else None,
        ),
        fix=_KEEP_BUFFER,
        evidence=(
            Evidence("the launch that lacks it", event=use["event"]),
            *dangling.life_evidence(buffer["created"], buffer["destroyed"]),
            *dangling.fault_evidence(fault),
        ),
        count=use["repeats"],
        key=f"{naming.kernel(use['name'])} {use['position']}",
        processes=(use["process"],),
        event=use["event"],
        explains=dangling.fault_and_aftermath(run, fault),
        picture=MemoryPicture(use["address"], buffer=use["buffer"]),
    )


def _of_object(run: Run, use: Row) -> Finding:
    call = find_event(run, use["event"])
    what = _OBJECTS[use["kind"]]
    is_sure = _did_harm(run, use)
    later = dead_handle_uses(run).filter(process=use["process"], kind=use["kind"], destroyed=use["destroyed"])["event"]
    return Finding(
        rule="use-after-free",
        severity=Severity.ERROR if is_sure else Severity.WARNING,
        confidence=Confidence.PROVEN if is_sure else Confidence.LIKELY,
        title=f"{use['name']} was given {what} that had been destroyed",
        subject=f"{use['kind']} {naming.address(use['address'])}",
        explanation=sentences(
            f"{failing.call_named(run, use['destroyed'])} destroyed {what}, {naming.address(use['address'])}.",
            f"Then {failing.call_named(run, use['event'])} was given it, and the log shows no new one at that address.",
            _outcome(use, call),
        ),
        fix="Destroy it after its last use. Look for a copied wrapper object, or a library that still holds it.",
        evidence=(Evidence("used", event=use["event"]), *dangling.life_evidence(use["created"], use["destroyed"])),
        count=use["repeats"],
        key=f"{use['kind']} {use['name']} {call['site']}",
        processes=(use["process"],),
        event=use["event"],
        explains=frozenset(later)
        | (failing.aftermath(run, use["process"], use["event"]) if not use["returned"] and is_sure else frozenset()),
    )


RULE = Rule(
    id="use-after-free",
    summary="A buffer, stream, event, graph or library handle was used after its release",
    doc="""\
Finds a kernel, copy or fill that is given a freed buffer or pool block, a second free, and a call that is given a
destroyed stream, event, graph exec or library handle. It shows the creation, the release and the use. The failed call,
fault or crash that follows is part of the finding.

It needs `AMD_LOG_LEVEL=5` for kernel arguments, and `hipscope record` for library handles. Up to ROCm 6.3 the log
leaves a freed pointer out, just as it does a null one, so there a missing argument is a note.

It is silent when the address has been given out again, and when lines that could show that are missing. `hipFree`
while a kernel still runs is correct, as it waits. No log shows the frees inside a caching allocator. In a recording,
the use of a [block that was dropped](../python.md) is a warning, until its memory has another owner.
""",
    needs=coverage.EVERY_ARGUMENT,
    check=_check,
    rank=16,
)
