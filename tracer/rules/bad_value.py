"""Where a NaN comes from, in a run that was recorded with `--values`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity, ValuePicture
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.model.values.arguments import nan_arguments
from hipscope.tracer.model.values.origins import Origin, Source, origins
from hipscope.tracer.model.values.steps import Step
from hipscope.tracer.model.values.table import has_values, value_steps, values
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.elements import FLOAT_BYTES
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.buffers import buffer_named
from hipscope.tracer.rules.common.values import NO_VALUES, cited_values, lacks_of_values
from hipscope.tracer.rules.rule import Lack, Results, Rule
from hipscope.tracer.tables.shows import Shows

_MOST_IN_PROCESS, _MOST_IN_CHAIN, _MOST_INPUTS = 5, 6, 4
_HARMLESS = {Source.FILLED: "a fill with NaN", Source.UNWRITTEN: "memory that nothing wrote"}
_FIXES = {
    Source.COMPUTED: "Look in it for 0/0, inf/inf, inf - inf, 0 * inf, and the root or logarithm of a negative number.",
    Source.UPLOADED: "Check the data on the host, before it is copied.",
    Source.GIVEN: "Unless it is meant, check how the host computes that argument.",
    Source.UNTYPED: "Start with that step. Kernels built with -g have types for the pointers in their structs.",
    Source.UNSEEN: "Check what the host, another process or a kernel with loaded pointers writes there.",
}


def _check(run: Run) -> Results:
    if not has_values(run):
        yield NO_VALUES
        return
    found = origins(run, "nans")
    reported = [one for one in found if one.source not in _HARMLESS and _matters(one)]
    yield from (_of_nan(run, origin, count) for origin, count in _causes(run, reported))
    yield from _of_infinities(run, reported)
    yield from lacks_of_values(run)
    if spread := next((one for one in found if one.source in _HARMLESS and one.spread), None):
        first = naming.kernel_in(run, spread.spread[0]["name"])
        yield Lack(f"NaNs from {_HARMLESS[spread.source]} spread through {first}, and would hide new ones.")
    if untyped := _untyped(run):
        yield Lack(f"The type of what {naming.kernel_in(run, untyped)} writes is unknown.")


def _untyped(run: Run) -> str | None:
    rows = values(run).filter(moment="after").drop_nulls("unchanged_bytes")
    return next(iter(rows.filter(rows["type"].is_null(), rows["unchanged_bytes"] < rows["size_bytes"])["name"]), None)


def _seen(origin: Origin) -> Row:
    assert origin.seen
    return origin.seen


def _matters(origin: Origin) -> bool:
    """A whole buffer may hold anything in the bytes that a kernel does not use."""
    return origin.source in (Source.COMPUTED, Source.GIVEN) or bool(origin.spread) or _seen(origin)["is_sure"]


def _severity(run: Run, origin: Origin) -> Severity:
    if origin.source is Source.GIVEN and origin.step and nan_arguments(run)[origin.step.event].is_constant:
        return Severity.NOTE
    if origin.download:
        return Severity.ERROR if origin.source is Source.COMPUTED else Severity.WARNING
    is_at_large = not origin.is_absorbed and (origin.spread or origin.source is Source.COMPUTED)
    return Severity.WARNING if is_at_large else Severity.NOTE


def _key(origin: Origin) -> str:
    name = origin.step.name if origin.step else _seen(origin)["name"]
    return f"{naming.kernel(name)} {origin.source.name.lower()}"


def _causes(run: Run, found: Iterable[Origin]) -> Iterator[tuple[Origin, int]]:
    """The gravest of each, and how many it stands for."""
    by_process: defaultdict[int, defaultdict[str, list[Origin]]] = defaultdict(lambda: defaultdict(list))
    for origin in found:
        by_process[_seen(origin)["process"]][_key(origin)].append(origin)
    for groups in by_process.values():
        gravest = [(max(own, key=lambda one: _severity(run, one).weight), len(own)) for own in groups.values()]
        yield from sorted(gravest, key=lambda pair: -_severity(run, pair[0]).weight)[:_MOST_IN_PROCESS]


def _of_nan(run: Run, origin: Origin, count: int) -> Finding:
    seen, step, severity = _seen(origin), origin.step, _severity(run, origin)
    overflow = _overflow(run, origin)
    title, said = _told(run, origin)
    is_proven = origin.source is Source.COMPUTED and step and step.has_known_inputs and seen["is_sure"]
    chain = _first_of_each(origin.spread)[:_MOST_IN_CHAIN]
    return Finding(
        rule=RULE.id,
        severity=severity,
        confidence=Confidence.PROVEN if is_proven else Confidence.LIKELY,
        title=title,
        subject=f"{_launch_number(run, seen)}   {_operand(seen)}   {seen['type']}",
        explanation=sentences(
            said,
            _first_nan(run, seen),
            overflow and f"The infinities came from {_step_named(run, overflow)}.",
            _chain(run, origin, chain),
            _fate(run, origin),
        ),
        fix=_fix(run, origin, overflow),
        evidence=(
            *failing.cited_events("the origin", step and step.event),
            cited_values("the first NaN", seen),
            *failing.cited_events("the infinities are made", overflow and overflow.event),
            *failing.cited_events("it spreads", *(row["event"] for row in chain)),
            *failing.cited_events("it reaches the host", origin.download["event"] if origin.download else None),
        ),
        count=count,
        key=_key(origin),
        processes=(seen["process"],),
        event=step.event if step and origin.source is not Source.UPLOADED else seen["event"],
        picture=ValuePicture(seen["first_nan"] or seen["address"], FLOAT_BYTES.get(seen["type"]), seen["buffer"]),
    )


def _fix(run: Run, origin: Origin, overflow: Step | None) -> str:
    if origin.step and origin.step.action is Action.LAUNCH_GRAPH:
        return "A replay is one step. To find the kernel, record the program without the graph."
    if overflow:
        return f"Keep {naming.kernel_in(run, overflow.name)} from overflowing, or use a wider type."
    return _FIXES[origin.source]


def _told(run: Run, origin: Origin) -> tuple[str, str]:
    """The title, and how the explanation begins."""
    seen, step = _seen(origin), origin.step
    nans, buffer = naming.counted(seen["nans"], "NaN"), buffer_named(run, seen)
    found = f"{naming.kernel_in(run, seen['name'])} finds {nans} in {buffer}"
    if step is None:
        return f"{found}, which no recorded step put there", "The memory has changed since any step last wrote it."
    if origin.source is Source.UPLOADED:
        call = failing.call_named(run, step.call)
        return f"{step.name} uploads NaN into {buffer}", f"{call} wrote those bytes last, and {found}."
    name = naming.kernel_in(run, step.name)
    if origin.source is Source.GIVEN:
        title = f"{name} is given NaN as argument {nan_arguments(run)[step.event].position}"
        return title, f"{_step_named(run, step)} then wrote {nans} to {buffer}."
    if origin.source is Source.UNTYPED:
        after = f"there {'is' if seen['nans'] == 1 else 'are'} {nans}" if seen["call"] == step.call else found
        unknown = "Not all of its values are known, so it may only have passed them on."
        return f"{name} leaves NaN in {buffer}", f"After {_step_named(run, step)}, {after}. {unknown}"
    return f"{name} makes {nans} from inputs that have none", sentences(
        f"{_step_named(run, step)} wrote {nans} to {buffer}.",
        _inputs(step),
        None if step.has_known_inputs else "This assumes that the inputs which could not be examined had none.",
    )


def _step_named(run: Run, step: Step) -> str:
    call = failing.call_named(run, step.call)
    return call if step.event == step.call else f"{naming.kernel_in(run, step.name)} ({call})"


def _launch_number(run: Run, row: Row) -> str:
    steps = value_steps(run).filter(process=row["process"])
    return f"launch {steps.filter(call=row['call'])['launch'].item():,}"


def _operand(row: Row) -> str:
    return str(row["role"] or (f"buf {row['buffer']}" if row["position"] is None else f"argument {row['position']}"))


def _inputs(step: Step) -> str:
    def described(row: Row) -> str:
        span = f" from {row['minimum']:.4g} to {row['maximum']:.4g}" if row["minimum"] is not None else ""
        counts = (row["zeros"], "zero", ""), (row["infinities"], "infinity", "infinities")
        among = " and ".join(naming.counted(*each) for each in counts if each[0])
        known_as = row["role"] or (None if row["position"] is None else f"argument {row['position']}")
        return (
            f"buf {row['buffer']}" + (f" ({known_as})" if known_as else "") + span + (f" with {among}" if among else "")
        )

    typed = sorted((row for row in step.inputs if row["nans"] is not None), key=lambda row: not row["infinities"])
    return f"It read {'; '.join(map(described, typed[:_MOST_INPUTS]))}." if typed else ""


def _first_nan(run: Run, row: Row) -> str:
    if row.get("old_nans") or not row["first_nan"] or row["type"] not in FLOAT_BYTES:
        return ""
    offset = row["first_nan"] - row["address"] + row["buffer_offset"]
    return f"The first NaN is element {offset // FLOAT_BYTES[row['type']]:,} of the buffer, at byte {offset:,}."


def _overflow(run: Run, origin: Origin) -> Step | None:
    """The step that made the infinities among its inputs."""
    if not (origin.source is Source.COMPUTED and origin.step and any(row["infinities"] for row in origin.step.inputs)):
        return None
    made = (one for one in origins(run, "infinities") if one.source is Source.COMPUTED)
    return next((one.step for one in made if origin.step.call in one.readers), None)


def _first_of_each(rows: list[Row]) -> list[Row]:
    firsts: dict[str, Row] = {}
    for row in rows:
        firsts.setdefault(row["name"], row)
    return list(firsts.values())


def _chain(run: Run, origin: Origin, chain: list[Row]) -> str:
    names = " → ".join(naming.kernel_in(run, row["name"]) for row in chain)
    return f"It spreads through {naming.counted(len(origin.spread), 'launch', 'launches')}: {names}." if chain else ""


def _fate(run: Run, origin: Origin) -> str:
    if row := origin.download:
        is_copied = row["moment"] == "before"
        return f"It reaches the host {'by ' + failing.call_named(run, row['call']) if is_copied else 'in its memory'}."
    return "The last step that reads it gives only numbers, so it may be meant." if origin.is_absorbed else ""


def _of_infinities(run: Run, with_nans: list[Origin]) -> Iterator[Finding]:
    """The first in each process, but for those that a NaN's finding tells of."""
    told = {step.name for origin in with_nans if (step := _overflow(run, origin))}
    told |= {origin.step.name for origin in with_nans if origin.step}
    made = [one for one in origins(run, "infinities") if one.source is Source.COMPUTED and one.step]
    firsts = {
        _seen(one)["process"]: one
        for one in reversed(made)
        if _seen(one)["name"] not in told and not _seen(one)["nans"]
    }
    for process, origin in sorted(firsts.items()):
        seen, step = _seen(origin), origin.step
        assert step
        infinities = naming.counted(seen["infinities"], "infinity", "infinities")
        yield Finding(
            rule=RULE.id,
            severity=Severity.NOTE,
            confidence=Confidence.POSSIBLE,
            title=f"{naming.kernel_in(run, step.name)} makes {infinities} from finite inputs",
            subject=f"{_launch_number(run, seen)}   {_operand(seen)}   {seen['type']}",
            explanation=sentences(
                f"{_step_named(run, step)} wrote {infinities} to {buffer_named(run, seen)}.",
                _inputs(step),
                "That is usual for a mask. Otherwise it is an overflow, or a division by zero.",
            ),
            fix="If it is no mask, rescale the values or use a wider type.",
            evidence=(Evidence("the launch", event=step.event), cited_values("its output", seen)),
            count=sum(_seen(one)["name"] == step.name and _seen(one)["process"] == process for one in made),
            key=f"{naming.kernel(step.name)} infinite",
            processes=(process,),
            event=step.event,
            picture=ValuePicture(seen["address"], None, seen["buffer"]),
        )


RULE = Rule(
    id="bad-value",
    summary="A step makes a NaN from inputs that have none",
    doc="""\
A NaN in the loss was made many launches earlier. In a run that was [recorded with `--values`](../values.md), this rule
finds the first step whose output has a NaN when its inputs had none. It says where the first one is, what the inputs
were like, which kernel made any infinities among them, and through which launches the NaN spread.

| The NaN | Reaches the host | Stays on the GPU | Is read, and the result is a number |
|---|---|---|---|
| A kernel or a graph's replay made it | error | warning | note |
| It came from the host, or from a step whose values are unknown | warning | warning, if it spreads | note |

Infinities alone, as in an attention mask, are a note. So is the constant `NAN` as a kernel's argument. Memory that
nothing wrote is no origin, nor is a fill with NaN, by `hipMemset` or a kernel that reads nothing. If such NaNs spread,
they would hide new ones, and the check is partial.
""",
    needs=Shows.CALLS,
    check=_check,
    rank=35,
)
