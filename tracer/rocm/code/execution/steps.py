"""Turns an instruction that does not touch memory into a function on waves."""

from dataclasses import replace
from functools import lru_cache

from hipscope.tracer.rocm.code.execution.computing import computing, rule_for
from hipscope.tracer.rocm.code.execution.reading import Step
from hipscope.tracer.rocm.code.execution.scalar import scalar_step
from hipscope.tracer.rocm.code.execution.vector import vector_step
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.instructions import Instruction
from hipscope.tracer.rocm.code.targets import Family


@lru_cache(maxsize=1 << 16)
def step_of(one: Instruction, family: Family) -> Step:
    if one.partner:
        return _together(
            step_of(replace(one, partner=None), family), one.results[0].register or 0, step_of(one.partner, family)
        )
    if special := scalar_step(one) if one.name.startswith("s_") else vector_step(one):
        return special
    if rule := rule_for(one):
        return computing(one, rule, family)
    return lambda waves: waves.forget(one.writes)


def _together(first: Step, result: int, second: Step) -> Step:
    """The second sees the first's result as it was."""

    def step(waves: Waves) -> None:
        old = {result: waves.vectors[result]} if result in waves.vectors else {}
        first(waves)
        new = {result: waves.vectors.pop(result)} if result in waves.vectors else {}
        waves.vectors |= old
        second(waves)
        waves.vectors.pop(result, None)
        waves.vectors |= new

    return step
