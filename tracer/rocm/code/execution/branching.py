"""Which way each wave goes at a branch. Where that depends on data it goes both ways, and neither is sure."""

import operator

from hipscope.tracer.rocm.code.execution.formulas import Bits, Formula, Numbers, always, between, combined, ever, is_any
from hipscope.tracer.rocm.code.execution.merging import widened
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.flow import Place
from hipscope.tracer.rocm.code.instructions import parse
from hipscope.tracer.rocm.code.kernel import UnreadableCode
from hipscope.tracer.rocm.code.opcodes import FORGET
from hipscope.tracer.rocm.code.operands import EXEC, SCC, VCC

_TAKEN_IF_SET = {"scc1": True, "scc0": False, "vccnz": True, "vccz": False, "execnz": True, "execz": False}
_ELSE = ("s_andn2_saveexec", "s_and_not1_saveexec", "s_or_saveexec")


def branched(place: Place, waves: Waves, test: str) -> list[tuple[Place, Waves]]:
    if test not in _TAKEN_IF_SET:
        raise UnreadableCode("it has an instruction that is not known")
    if_set, if_clear = place.successors()[:: 1 if _TAKEN_IF_SET[test] else -1]
    surely, possibly = _is_set(waves, test)
    if is_any(possibly & ~surely & ever(waves.path)):
        waves, forced = _on_data(place, waves, if_set, if_clear, is_on_exec=test.startswith("exec"))
        surely, possibly = (
            (surely, possibly) if forced is None else (possibly, possibly) if forced is if_set else (surely, surely)
        )
    elif not is_any(surely & ever(waves.path)):
        return [(if_clear, waves)]
    if not is_any(~surely & ever(waves.path)):
        return [(if_set, waves)]
    is_set = between(surely, possibly)
    paths = combined(operator.and_, waves.path, is_set), combined(lambda path, own: path & ~own, waves.path, is_set)
    return [(to, waves.copy(path)) for to, path in zip((if_set, if_clear), paths, strict=True) if is_any(ever(path))]


def _is_set(waves: Waves, test: str) -> tuple[Numbers, Numbers]:
    """For each wave: surely, and possibly."""
    if test.startswith("scc"):
        return always(waves.bits(SCC)) & 1 != 0, ever(waves.bits(SCC)) & 1 != 0
    if test.startswith("exec"):
        return waves.on != 0, waves.maybe_on != 0
    mask = waves.lane_mask(VCC)
    surely = always(mask) != 0
    if type(mask) is Formula and waves.guard:  # if no lane is on after all, it does not matter which way the wave goes
        surely = surely | (ever(combined(lambda own, on: on & ~own, mask, waves.exec)) == 0) & (waves.maybe_on != 0)
    return surely, ever(mask) != 0


def _on_data(
    place: Place, waves: Waves, if_set: Place, if_clear: Place, *, is_on_exec: bool
) -> tuple[Waves, Place | None]:
    """The one way that waves in doubt need to take, if there is one.

    An assertion on data is taken to hold. Code under a mask does nothing when no lane is on, so it need not be skipped.
    A loop is left once one more round would show nothing new.
    """
    if if_set.can_finish != if_clear.can_finish:
        if is_on_exec and if_clear.can_finish:
            _clear_doubtful(waves, EXEC)
        return waves, if_set if if_set.can_finish else if_clear
    if is_on_exec and (others := _lanes_of_failing_else(if_clear, waves.lanes)) is not None:
        _clear_doubtful(waves, others)
    leaving = next((way for way in (if_clear, if_set) if way.loops[: len(place.loops)] != place.loops), None)
    if leaving:
        depth = sum(own == other for own, other in zip(place.loops, leaving.loops, strict=False))
        key = (place.order[:-1], place.loops[: depth + 1], place.block.address)
        before = waves.rounds.get(key)
        if before and not (is_on_exec and _variables(waves.exec) <= _variables(before.exec)):
            if (wider := widened(waves, before)) is None:
                return waves, leaving
            waves = wider
        waves.rounds[key] = Waves(waves.lanes, dict(waves.scalars), dict(waves.vectors), waves.path)
    return waves, if_set if is_on_exec else None


def _lanes_of_failing_else(place: Place, lanes: int) -> int | None:
    """The register of the mask that the block switches to, if those lanes go on to a trap."""
    lines = place.block.lines
    switch = next((line.text for line in lines if not line.text.startswith(FORGET)), "")
    if not switch.startswith(_ELSE) or not lines[-1].text.startswith("s_cbranch_exec"):
        return None
    entered = place.successors()[lines[-1].text.startswith("s_cbranch_execz")]
    return None if entered.can_finish else parse(switch, lanes).sources[0].register


def _clear_doubtful(waves: Waves, mask: int) -> None:
    """Every mask that depends on the same data takes the value that it has when those lanes are clear in this one."""
    halves = map(waves.bits, range(mask, mask + waves.lanes // 32))
    doubtful = [combined(lambda on, sure: on & ~sure, own, always(own)) for own in halves]
    for register, bits in list(waves.scalars.items()):
        excluded = doubtful[register % len(doubtful)]
        if _variables(bits) & _variables(excluded):
            held = always(combined(operator.or_, bits, excluded))
            waves.set_scalars(
                register, [combined(lambda own, out, held: own & ~out | held & out, bits, excluded, held)]
            )


def _variables(bits: Bits) -> set[int]:
    return set(bits.variables) if type(bits) is Formula else set()


def drop_finished_rounds(place: Place, waves: Waves) -> None:
    """Those of loops that the waves have left."""
    calls = place.order[:-1]
    for key in [key for key in waves.rounds if key[0] == calls and place.loops[: len(key[1])] != key[1]]:
        del waves.rounds[key]
