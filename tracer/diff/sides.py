"""One process of one run, and what its sources can show."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from hipscope.tracer.diff.arguments import argument_words
from hipscope.tracer.diff.steps import IS_GEMM, POLLS, StepKind, steps
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import Process, messages, process_table, processes
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import SUCCESS, Action


@dataclass(frozen=True)
class Side:
    run: Run
    process: Process
    steps: pl.DataFrame
    arguments: pl.DataFrame
    polls: bool

    @cached_property
    def kinds(self) -> set[str]:
        return set(self.steps["kind"].unique())

    @cached_property
    def has_calls(self) -> bool:
        return bool(self.steps["action"].is_not_null().any())

    @property
    def only_has_library_calls(self) -> bool:
        return self.kinds == {StepKind.LIBRARY}

    @cached_property
    def only_has_gemm_kernels(self) -> bool:
        """Tensile's dumps are the only source, and they show no other kernel."""
        profiled = process_table(self.run).filter(process=self.process.number)["profiled"].any()
        return not (profiled or self.process.logs_calls or self.has_calls) and self.steps.select(IS_GEMM.all()).item()

    @property
    def is_whole_log(self) -> bool:
        """Every HIP call is there, so a step that is not was not taken."""
        return self.process.logs_calls and self.process.has_start

    @property
    def lacks_start(self) -> bool:
        return self.process.logs_calls and not self.process.has_start

    @cached_property
    def gaps(self) -> pl.Series:
        return gaps(self.run).filter(process=self.process.number)["id"]

    @property
    def lacks_lines(self) -> bool:
        return self.lacks_start or not self.gaps.is_empty()

    @cached_property
    def unlogged_call(self) -> str | None:
        """Up to ROCm 5.6 the first call starts the logging, so only its return is in the log."""
        early = messages(self.run).filter(pl.col("id") < self.steps["id"].min(), process=self.process.number)
        return next(iter(early["text"].str.extract(r"^(hip\w+): Returned ").drop_nulls()), None)

    @cached_property
    def knows_pool_blocks(self) -> bool:
        """Early releases do not log the pointer that `hipMallocAsync` gives."""
        asking = self.steps.filter(is_action(Action.POOL_ALLOCATE), status=SUCCESS)["id"]
        return bool(asking.is_in(allocations(self.run)["created"].implode()).all())

    @cached_property
    def knows_buffers(self) -> bool:
        """A pointer into no known buffer is then known to be into none."""
        if not self.is_whole_log or self.lacks_lines or self.unlogged_call or not self.knows_pool_blocks:
            return False
        return not self.steps["guessed"].any() and not self.steps.filter(kind=StepKind.ALLOCATION)["status"].has_nulls()

    @cached_property
    def hides_graph_kernels(self) -> bool:
        return not self.steps["in_graph"].any() and not self.steps.filter(is_action(Action.LAUNCH_GRAPH)).is_empty()

    def would_show(self, kind: str, other: "Side") -> bool:
        """Whether a step of this kind would be here, had the program taken it."""
        if kind == StepKind.LIBRARY:
            return kind in self.kinds
        if self.is_whole_log or kind in self.kinds:
            return True
        # Two traces of HIP calls are taken to leave out the same calls, if any.
        both_traced = all(side.has_calls and not side.process.logs_calls for side in (self, other))
        return both_traced and kind not in (StepKind.KERNEL, StepKind.CAPTURED_KERNEL, StepKind.POLL, StepKind.OTHER)


def sides(run: Run) -> list[Side]:
    """The processes that took any step. A launcher that only started the runtime is not one."""
    words = argument_words(run)
    arguments = _by_process(words)
    polling = set(operations(run).select(pl.col("process").filter(pl.col("name").is_in(POLLS)).unique()).to_series())
    return [
        Side(run, processes(run)[number], own, arguments.get(number, words.clear()), number in polling)
        for number, own in sorted(_by_process(steps(run)).items())
    ]


def _by_process(rows: pl.DataFrame) -> dict[int, pl.DataFrame]:
    if len(numbers := rows.select(pl.col("process").unique())) == 1:  # spares a copy
        return {numbers.item(): rows}
    return {number: own for (number,), own in rows.partition_by("process", as_dict=True).items()}
