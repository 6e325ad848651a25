"""Types the arguments of HIP calls by name, from `size=64`, `stream = 0x0`, `dst(0x7f00)` or `{z=1, y=1, x=4}`."""

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal, workgroups
from hipscope.tracer.readers.profilers.profile import Profile
from hipscope.tracer.readers.runtime.operands import adjusted
from hipscope.tracer.rocm.calls import LAUNCHES_BY_ITEMS, ROLES, Action, action_of, base_name

_IS = r"(?: ?= ?|\()"
_ARGS, _NAME, _ACTION = pl.col("args"), pl.col("name"), pl.col("action")
_ON_NULL_STREAM = [name for name, roles in ROLES.items() if "+null" in roles]
_TAKES_A_STREAM = [name for name, roles in ROLES.items() if "stream" in roles]
_ALIGNMENT_BYTES = 256


def with_operands(calls: pl.DataFrame, profile: Profile) -> pl.DataFrame:
    """Adds `action` and the typed columns of `calls`. Rows are known by `row`."""
    calls = calls.with_columns(action=action_of(_NAME))
    frees, allocates = _does(Action.FREE, Action.POOL_FREE), _does(Action.ALLOCATE, Action.POOL_ALLOCATE)
    has_stream = base_name(_NAME).is_in(_TAKES_A_STREAM) | _does(Action.LAUNCH, Action.COPY, Action.FILL)
    operands = (
        calls.lazy()
        .drop_nulls("action")
        .select(
            "row",
            "name",
            *_shape(),
            on_null_stream=base_name(_NAME).is_in(_ON_NULL_STREAM),
            stream_address=pl.when(has_stream & profile.names_stream_handles).then(_number("stream|hStream")),
            event_address=pl.when(~_does(Action.CREATE_EVENT)).then(_number("event|start|startEvent")),
            stop_event_address=_number("stop|stopEvent"),
            object_address=_number("function_address|f|graphExec|hGraphExec|graph"),
            created=pl.when(allocates & profile.shows_results).then(_number("ptr|dev_ptr")),
            dst=pl.when(frees).then(_number("ptr|dev_ptr|hostPtr")).otherwise(_number("dst|dest")),
            src=_number("src"),
            size_bytes=_number("sizeBytes|size|bytes|count|width"),
            rows=pl.when(_NAME.str.contains("2D")).then(_number("height")),
            flags=_number("flags"),
            device=pl.when(_does(Action.SET_DEVICE)).then(_number("deviceId")),
            shared_bytes=_number("sharedMemBytes"),
        )
    )
    # Some builds of Kineto read the pointer before the call has written it.
    created = pl.col("created")
    are_real = ((created % _ALIGNMENT_BYTES == 0) & (created >= 0)).all()
    operands = adjusted(operands).with_columns(created=pl.when(are_real & (created != 0)).then(created))
    return calls.lazy().join(operands, on="row", how="left", maintain_order="left").collect()


def _does(*actions: Action) -> pl.Expr:
    return _ACTION.is_in([int(action) for action in actions])


def _number(names: str) -> pl.Expr:
    text = _ARGS.str.extract(rf"(?:^|[ (|])(?:{names}){_IS}(0x[0-9a-fA-F]+|[0-9]+|\(?(?:null|nil))")
    is_null = text.str.contains("n", literal=True)
    return pl.when(is_null).then(0).when(text.str.starts_with("0x")).then(hexadecimal(text)).otherwise(decimal(text))


def _dim3(names: str, axis: str) -> pl.Expr:
    return decimal(_ARGS.str.extract(rf"(?:{names}){_IS}\{{[^}}]*?{axis}{_IS}([0-9]+)"))


def _shape() -> list[pl.Expr]:
    shape: list[pl.Expr] = []
    for axis in "xyz":
        letter = axis.upper()
        grid = _dim3("numBlocks|gridDim|grid", axis).fill_null(_number(f"(?:gridDim|globalWorkSize){letter}"))
        block = _dim3("dimBlocks|blockDimX?|block", axis).fill_null(_number(f"(?:blockDim|localWorkSize){letter}"))
        groups = pl.when(_NAME.is_in(LAUNCHES_BY_ITEMS)).then(workgroups(grid, block)).otherwise(grid)
        # A launch that the profiler could not describe has zeros.
        is_known = _does(Action.LAUNCH) & (block > 0)
        shape += (
            pl.when(is_known).then(groups).alias(f"groups_{axis}"),
            pl.when(is_known).then(block).alias(f"block_{axis}"),
        )
    return shape
