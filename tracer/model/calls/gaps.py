"""Places where a log is seen to lack lines. Across one, a missing call proves nothing."""

import polars as pl

from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import messages, processes
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.log_prefix import USUAL_HEAD
from hipscope.tracer.tables.agent import RECORDED_GAPS
from hipscope.tracer.tables.breakage import BROKEN_LINES

_MARKS = (
    r"^(?:--|\.\.\.|…|\[\.\.\.\]|<snip>)$|\[repeated \d+x across cluster\]"
    r"|[Ss]uppressed \d+ messages|messages? (?:suppressed|dropped)"
)
# A whole log has returns without a call too: hiprtc's, and from ROCm 7 the refusals once the GPU is in error.
_LONE_RETURN = r"^_*hip\w+: Returned hipSuccess"
# A runtime line whose prefix was cut or broken into by other output.
_BROKEN = r"\bhip[A-Z]\w+ \( .* \)$|\bhip[A-Z]\w+: Returned "
TELLS_OF_GAP = "|".join((_MARKS, _BROKEN))


@per_run
def gaps(run: Run) -> pl.DataFrame:
    """`process` and `id`, by id."""
    text, from_runtime = pl.col("text"), pl.col("origin") == "runtime"
    # Up to ROCm 5.6 logging starts inside a process's first call, so that call has no entry.
    firsts = operations(run).group_by("process").agg(first=pl.col("id").min())
    is_lone_return = text.str.contains(_LONE_RETURN) & (pl.col("id") > pl.col("first"))
    # The only other text in a recording is the source of kernels that were compiled at run time.
    recorded = [number for number, process in processes(run).items() if process.is_recorded]
    is_mark = text.str.contains(_MARKS) | (~from_runtime & text.str.contains(_BROKEN))
    marked = (
        messages(run)
        .join(firsts, on="process")
        .filter((from_runtime & is_lone_return) | (is_mark & ~pl.col("process").is_in(recorded)))
    )
    lacks_stream = pl.col("stream_address").is_null()
    lacks_event = pl.col("event_address").is_null()
    torn = operations(run).filter(
        (is_action(Action.RECORD_EVENT, Action.WAIT_EVENT) & (lacks_stream | lacks_event))
        | (is_action(Action.SYNC_STREAM, Action.DESTROY_STREAM) & lacks_stream)
        | (is_action(Action.SYNC_EVENT) & lacks_event)
        | _lost_its_return(run)
    )
    stated = run.recorded(RECORDED_GAPS).collect()
    found = (marked, torn, stated, _telling_broken_lines(run))
    return pl.concat(rows.select("process", "id") for rows in found).sort("id")


@per_run
def broken_lines(run: Run) -> pl.DataFrame:
    return run.recorded(BROKEN_LINES).collect()


def _telling_broken_lines(run: Run) -> pl.DataFrame:
    """The broken lines, but for those that are seen to tell of no call, buffer or kernel, such as a packet's."""
    broken = broken_lines(run)
    if broken.is_empty():
        return broken
    text = pl.col("text")
    is_other = text.str.contains("^[A-Z]") & ~text.str.contains(f"^(?:Pool|Arg|ShaderName|Graph)|{USUAL_HEAD}")
    return broken.join(messages(run).filter(is_other, origin="runtime"), on="id", how="anti")


def _lost_its_return(run: Run) -> pl.Expr:
    """Its thread went on, so it did return. Calls that are captured, or refused in a capture, may log no return."""
    if operations(run)["returned"].all():
        return pl.lit(False)
    logged = [number for number, process in processes(run).items() if process.logs_calls]
    captures = is_action(Action.BEGIN_STREAM_CAPTURE, Action.END_STREAM_CAPTURE).any().over("process")
    went_on = pl.col("thread").is_not_null() & (pl.col("id") < pl.col("id").max().over("process", "thread"))
    always_returns = is_action(Action.LAUNCH, Action.COPY, Action.FILL, Action.RECORD_EVENT, Action.WAIT_EVENT)
    return ~pl.col("returned") & pl.col("process").is_in(logged) & always_returns & went_on & ~captures


def has_gap(run: Run, process: int, after: int, before: int = END_OF_RUN) -> bool:
    return not gaps(run).filter(pl.col("process") == process, pl.col("id").is_between(after, before)).is_empty()


def is_unsure(run: Run, process: int, after: int, before: int = END_OF_RUN) -> bool:
    """Whether lines between the two events may be missing, or be another process's."""
    return processes(run)[process].is_mixed or has_gap(run, process, after, before)
