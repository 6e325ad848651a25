"""Which machine code each launch ran."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import polars as pl

from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import KernelCode, UnreadableCode
from hipscope.tracer.tables.events import DEVICES, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, KERNEL_CODE

_KEYS = {"code": pl.String, "kernel": pl.String, "number": pl.Int64}
_NO_LAUNCHES = pl.DataFrame(schema={"launch": pl.Int64, "number": pl.Int64, "is_from_binary": pl.Boolean})
_Found = tuple[str | None, str, KernelCode | UnreadableCode]
"""The digest of its code object, or None for a binary's; its name; and its code, or why there is none."""


@dataclass(frozen=True)
class Codes:
    kernels: list[KernelCode] = field(default_factory=list)
    launches: pl.DataFrame = field(default_factory=_NO_LAUNCHES.clone)
    """`launch`, the `number` of its code among `kernels`, and `is_from_binary`: it may be of another build."""
    problems: dict[str, str] = field(default_factory=dict)
    """By name, why a kernel's code was there and could not be read."""


@per_run
def codes(run: Run) -> Codes:
    found = [*_kept(run), *_read_now(run)]
    if not found:
        return Codes()
    readable = [(digest, name, code) for digest, name, code in found if isinstance(code, KernelCode)]
    keys = pl.LazyFrame([(digest, name, at) for at, (digest, name, _) in enumerate(readable)], _KEYS, orient="row")
    described = pl.concat(
        run.recorded(table).select("code", "kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES)
    )
    recorded = described.join(keys.unique(["code", "kernel"], keep="first"), on=["code", "kernel"])
    named = described.join(recorded, on="launch", how="anti").join(keys.filter(pl.col("code").is_null()), on="kernel")
    launches = pl.concat(
        rows.select("launch", "number", is_from_binary=rows is named) for rows in (recorded, named)
    ).collect()
    return Codes(
        [code for *_, code in readable],
        launches.sort("launch"),
        {name: str(code) for _, name, code in found if isinstance(code, UnreadableCode)},
    )


def code_of(run: Run, launch: int | None) -> KernelCode | None:
    numbers = codes(run).launches.filter(pl.col("launch").eq_missing(launch))["number"]
    return codes(run).kernels[numbers[0]] if len(numbers) else None


def is_from_binary(run: Run, launch: int | None) -> bool:
    return codes(run).launches.filter(pl.col("launch").eq_missing(launch))["is_from_binary"].any()


def _kept(run: Run) -> Iterator[_Found]:
    if not run.has(KERNEL_CODE):
        return
    from hipscope.tracer.rocm.code.saving import restored

    rows = run.recorded(KERNEL_CODE).drop_nulls(["code", "kernel"]).unique(["code", "kernel"]).sort("code", "kernel")
    for digest, name, extract, problem in rows.collect().iter_rows():
        try:
            yield digest, name, restored(extract) if extract else UnreadableCode(problem)
        except UnreadableCode as error:
            yield digest, name, error


def _read_now(run: Run) -> Iterator[_Found]:
    """From a recording that was not packed, or was packed with no disassembler, and from `--binary`."""
    unread = [part for part in run.parts if part.code and KERNEL_CODE.name not in part.batches]
    if not run.code_options.binaries and not unread:
        return
    from hipscope.tracer.link.code import CodeReader

    with closing(CodeReader()) as reader:
        for part in unread:
            yield from reader.launched(part)
        sizes = _logged_sizes(run) if run.code_options.binaries else {}
        gpu = run.recorded(DEVICES).select(pl.col("arch").drop_nulls().min()).collect().item()
        for path in run.code_options.binaries:
            for name, code in reader.in_binary(path, sizes, gpu).items():
                yield None, name, _if_it_fits(code, sizes.pop(name))


def _logged_sizes(run: Run) -> dict[str, list[tuple[int, int | None]]]:
    """For each kernel, the positions and sizes that its arguments are shown with."""
    named = pl.concat(run.recorded(table).select("kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES))
    shown = named.join(run.recorded(KERNEL_ARGS), on="launch").select("kernel", "position", "size_bytes").unique()
    sizes: dict[str, list[tuple[int, int | None]]] = {}
    for name, position, size_bytes in shown.drop_nulls(["kernel", "position"]).collect().iter_rows():
        sizes.setdefault(name, []).append((position, size_bytes))
    return sizes


def _if_it_fits(code: KernelCode | UnreadableCode, sizes: list[tuple[int, int | None]]) -> KernelCode | UnreadableCode:
    if isinstance(code, KernelCode):
        own = dict(enumerate(argument.size_bytes for argument in code.interface.explicit_arguments))
        if not all(position in own and size_bytes in (None, own[position]) for position, size_bytes in sizes):
            return UnreadableCode("the binary's kernel has other arguments than the log's, so it is of another build")
    return code
