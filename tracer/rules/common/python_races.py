"""What a race between an allocator's blocks, or with XLA, means to the program, and how it is mended there."""

from dataclasses import dataclass

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.model.calls.callers import calls_of_xla
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import blocks
from hipscope.tracer.rules.common.buffers import buffer_row


@dataclass(frozen=True)
class OwnTerms:
    """Each replaces the rule's own text, unless it is empty."""

    title: str = ""
    why: str = ""
    fix: str = ""
    evidence: tuple[Evidence, ...] = ()
    buffer: int | None = None


def own_terms(run: Run, pair: Row) -> OwnTerms:
    """`pair` is a row of `race_causes`."""
    if "workspace" in (pair["first_role"], pair["second_role"]):
        return OwnTerms()
    old, new = (buffer_row(run, pair["process"], pair[f"{side}_buffer"]) for side in ("first", "second"))
    if not (blocks.is_block(old) and blocks.is_block(new) and (old["destroyed"] or new["since"]) < new["since"]):
        return OwnTerms(fix=_wait(run, pair, old))
    user = naming.stream(run, pair["process"], pair["first_stream"])
    is_lent = old["stream"] != pair["first_stream"]
    return OwnTerms(
        f"{naming.buffer(old)} is recycled while {user} may still use it",
        f"{blocks.recycling(run, old, new)} Dropping a block waits for no stream, so the two owners' data can mix.",
        blocks.fix_for_early_drop(run, old, pair["first_stream"], pair["second_stream"])
        if is_lent
        else _wait(run, pair, new),
        (
            Evidence(f"buf {old['buffer']} is allocated", old["created"]),
            Evidence(f"buf {old['buffer']} is dropped", old["destroyed"]),
            Evidence(f"its memory becomes buf {new['buffer']}", new["created"]),
        ),
        old["buffer"],
    )


def _wait(run: Run, pair: Row, buffer: Row) -> str:
    first, second = (find_event(run, pair[f"{side}_tick"]) for side in ("first", "second"))
    before = f"before {naming.site(second.get('site') or '') or naming.kernel(pair['second_name'])}"
    is_first_xlas, is_second_xlas = (call.get("id") in calls_of_xla(run) for call in (first, second))
    if is_first_xlas and not is_second_xlas:
        return f"Call block_until_ready() on the JAX array {before}, or pass it on through DLPack."
    if is_second_xlas and not is_first_xlas:
        stream = naming.stream(run, pair["process"], pair["first_stream"])
        return f"Synchronize {stream} before the JAX array is dropped or given to JAX again. JAX cannot see that work."
    if buffer["allocator"] not in blocks.FRAMEWORKS:
        return ""
    wait = blocks.wait_in_python(run, buffer, pair["second_stream"], pair["first_stream"])
    back = " The same is missing the other way round, later in the run." if pair["both_ways"] else ""
    return f"Call {wait} just {before}.{back}"
