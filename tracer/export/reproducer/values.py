"""The launch that makes a NaN or an infinity, on inputs that are made up from the statistics of `record --values`."""

import polars as pl

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.program import Program, fault_of
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.values.table import IS_INPUT, IS_OUTPUT, values
from hipscope.tracer.rocm.elements import FLOAT_BYTES
from hipscope.tracer.tables.events import DISPATCHES

_TYPES = {
    "f64": ("double", None),
    "f32": ("float", None),
    "f16": ("_Float16", None),
    "bf16": ("hip_bfloat16", "hip/hip_bfloat16.h"),
    "f8": ("__hip_fp8_e4m3", "hip/hip_fp8.h"),
    "bf8": ("__hip_fp8_e5m2", "hip/hip_fp8.h"),
    "f8_fnuz": ("__hip_fp8_e4m3_fnuz", "hip/hip_fp8.h"),
    "bf8_fnuz": ("__hip_fp8_e5m2_fnuz", "hip/hip_fp8.h"),
}
_IS_FLOAT = pl.col("type").is_in(list(_TYPES))
_SAME_BYTES = ("address", "size_bytes", "digest")
_CAVEAT = (
    "The inputs have the recorded range and the recorded numbers of zeros and infinities, and integers are 0. If the "
    "fault needs more than that, put your own data in place of `make_up`."
)


def bad_value(program: Program, finding: Finding) -> None:
    own = values(program.run).filter(event=finding.event)
    outputs = own.filter(IS_OUTPUT, _IS_FLOAT, pl.col("nans") + pl.col("infinities") > 0)
    _require_guilty_launch(program, finding, own.filter(IS_INPUT), outputs)
    inputs, work = own.filter(IS_INPUT, _IS_FLOAT), program.work(finding.event or 0)
    if (overflow := _overflow(program, finding, inputs)) is not None:
        theirs, earlier = values(program.run).filter(event=overflow), program.work(overflow)
        _make_up(program, theirs.filter(IS_INPUT, _IS_FLOAT))
        program.note("This makes the infinities.")
        program.perform(earlier)
        program.wait_for_all()
        inputs = inputs.join(theirs.filter(pl.col("moment") == "after"), on=_SAME_BYTES, how="anti")
    _make_up(program, inputs)
    program.note(fault_of(finding))
    program.perform(work)
    program.wait_for_all()
    for row in outputs.sort("nans", descending=True).head(1).iter_rows(named=True):
        program.note(f"The recording had {_specials(row)} here.")
        program.add(_over_range(program, "count_bad", row))
    program.record_option, program.caveat = "--values", _CAVEAT


def _require_guilty_launch(program: Program, finding: Finding, inputs: pl.DataFrame, outputs: pl.DataFrame) -> None:
    if inputs["nans"].sum() or outputs.is_empty():
        raise Irreproducible("No launch is seen to make it, and a capture does not hold the data that it came with.")
    if find_event(program.run, finding.event)["table"] != DISPATCHES.name:
        raise Irreproducible("A graph's replay is one step, so its kernel is not known. Record without the graph.")


def _overflow(program: Program, finding: Finding, inputs: pl.DataFrame) -> int | None:
    """The launch that left an input as it was, with infinities, when its own inputs were finite."""
    earlier = values(program.run).filter(pl.col("event") < finding.event, process=program.process)
    left = earlier.filter(IS_OUTPUT).join(inputs.filter(pl.col("infinities") > 0), on=_SAME_BYTES, how="semi")
    for event in left["event"].sort().tail(1):
        read = earlier.filter(IS_INPUT, _IS_FLOAT, event=event)
        is_launch = find_event(program.run, event)["table"] == DISPATCHES.name
        if is_launch and len(read) and not (read["nans"] + read["infinities"]).sum():
            return int(event)
    return None


def _make_up(program: Program, inputs: pl.DataFrame) -> None:
    for row in inputs.unique(_SAME_BYTES, maintain_order=True).sort("id").iter_rows(named=True):
        facts = {"least": row["minimum"], "greatest": row["maximum"]}
        spelled = [cpp.labelled(name, _number(value or 0, row["type"])) for name, value in facts.items()]
        spelled += (cpp.labelled(name, str(row[name] or 0)) for name in ("zeros", "infinities"))
        program.add(_over_range(program, "make_up", row, *spelled))


def _number(value: float, type: str) -> str:
    return f"{value:.{17 if type == 'f64' else 9}g}"


def _specials(row: Row) -> str:
    return f"{naming.counted(row['nans'], 'NaN')} and {naming.counted(row['infinities'], 'infinity', 'infinities')}"


def _over_range(program: Program, helper: str, row: Row, *more: str) -> str:
    """A range that repeats is taken with its gaps."""
    type, header = _TYPES[row["type"]]
    program.headers |= {"cmath", "random", "vector", *filter(None, [header])}
    buffer = program.buffers.holding(row["address"], row["call"])
    if buffer is None:
        raise Irreproducible(f"No allocation is seen to hold {naming.address(row['address'])}.")
    reach = (row["rows"] - 1) * (row["stride_bytes"] or 0) + row["size_bytes"]
    count = min(reach, buffer.address + buffer.size_bytes - row["address"]) // FLOAT_BYTES[row["type"]]
    return f"{cpp.call(f'{helper}<{type}>', (buffer.at(row['address']), str(count), *more))};"
