"""Both passes, on kernels in assembly."""

import pytest

from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.launches import Part, launch_of
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.footprints import OVER_BUDGET, Reach
from hipscope.tracer.rocm.code.kernel import Mode, UnreadableCode
from hipscope.tracer.rocm.code.running import footprints
from hipscope.tracer.rocm.code.search import groups_near, witness_among
from hipscope.tracer.rocm.code.spans import Spans
from tests.support.assembly import GLOBAL_INDEX, assembled, packed

A, B = 0x7F00_0000_0000, 0x7F10_0000_0000
START = f"s_load_dwordx4 s[4:7], s[0:1], 0x0\n{GLOBAL_INDEX}v_lshlrev_b32 v1, 2, v0\n"
LOAD, STORE = "global_load_dword v2, v1, s[4:5]\n", "global_store_dword v1, v2, s[6:7]\n"
IF_DATA = f"{LOAD}v_cmp_ne_u32 vcc, 0, v2\ns_and_saveexec_b64 s[8:9], vcc\n"


def launched(code, *values, groups=(1, 1, 1)):
    return launch_of(code, packed(*values or (A, B)), groups, (64, 1, 1))


def footprint(code, *values, budget=1e6):
    launch = launched(code, *values)
    return footprints(Program(code), [Part(launch, launch.corners)], Budget(budget))[0]


def writes(code, *values):
    found = footprint(code, *values)
    assert not found.gap
    return Reach.union(reach for point, reach in found.reaches.items() if point.mode is Mode.WRITE)


def modes(code):
    return {(point.mode, *point.pointers) for point in code.points.values()}


def test_pointers_in_a_struct_have_modes_of_their_own():
    assert modes(assembled(START + LOAD + STORE, "s")) == {(Mode.READ, 0), (Mode.WRITE, 8)}


def test_a_write_under_a_mask_with_no_branch_leaves_the_old_pointer_in_other_lanes():
    code = assembled(f"""{START}
        v_mov_b32 v4, s4\nv_mov_b32 v5, s5\nv_cmp_gt_u32 vcc, 8, v0\ns_and_saveexec_b64 s[8:9], vcc
        v_mov_b32 v4, s6\nv_mov_b32 v5, s7\ns_or_b64 exec, exec, s[8:9]\nglobal_store_dword v[4:5], v0, off""")
    assert modes(code) == {(Mode.WRITE, 0, 8)}
    assert list(writes(code).sure) == [(A, A + 4), (B, B + 4)]


def test_a_pointer_from_memory_is_indirect_and_blind():
    code = assembled(f"{START}s_load_dwordx2 s[6:7], s[4:5], 0x0\n{STORE}")
    assert [point.is_indirect for point in code.points.values()] == [False, True]
    assert writes(code).is_surely_blind


def test_only_what_follows_both_arms_of_a_condition_on_data_is_sure():
    found = writes(
        assembled(f"""{START}{IF_DATA}s_xor_b64 s[8:9], exec, s[8:9]
        v_add_u32 v3, 0x1000, v1\nglobal_store_dword v3, v2, s[6:7]
        s_or_saveexec_b64 s[8:9], s[8:9]\ns_xor_b64 exec, exec, s[8:9]\nv_add_u32 v3, 0x2000, v1
        s_or_b64 exec, exec, s[8:9]\n{STORE}global_store_dword v3, v2, s[6:7]""")
    )
    assert (list(found.sure), list(found.unsure)) == ([(B, B + 256)], [(B + 0x1000, B + 0x1100)])
    assert found.is_blind


def test_a_loop_on_data_ends_and_what_follows_it_is_sure():
    code = assembled(f"""{START}s_mov_b32 s9, 0
        AGAIN:\ns_load_dword s8, s[4:5], s9\ns_add_u32 s9, s9, 4\ns_cmp_eq_u32 s8, 0\ns_cbranch_scc0 AGAIN\n{STORE}""")
    assert list(writes(code).sure) == [(B, B + 256)]
    assert any(reach.is_blind for reach in footprint(code).reaches.values())


def test_an_assertion_on_data_is_taken_to_hold():
    code = assembled(f"{START}{IF_DATA}s_cbranch_execz FINE\ns_trap 2\nFINE:\ns_or_b64 exec, exec, s[8:9]\n{STORE}")
    assert list(writes(code).sure) == [(B, B + 256)]


@pytest.mark.parametrize(("load", "waits"), [(LOAD, False), (LOAD.replace("\n", " glc\n"), True)])
def test_a_loop_that_reads_past_the_caches_is_a_wait(load, waits):
    code = assembled(f"{START}AGAIN:\n{load}v_cmp_eq_u32 vcc, 0, v2\ns_cbranch_vccnz AGAIN\n{STORE}")
    assert any(point.is_in_wait for point in code.points.values()) == waits


def test_a_buffer_descriptor_drops_what_lies_past_its_size():
    code = assembled(f"""{START}s_mov_b64 s[8:9], s[6:7]\ns_mov_b32 s10, 100\ns_mov_b32 s11, 0x20000
        buffer_store_dword v2, v1, s[8:11], 0 offen""")
    assert list(writes(code).possible) == [(B, B + 100)]


def test_an_opcode_without_a_rule_loses_its_result_and_invents_nothing():
    found = writes(assembled(f"{START}v_new_trick_b32 v1, v1\n{STORE}"))
    assert found.is_blind
    assert not found.possible


@pytest.mark.parametrize(
    ("line", "reason"),
    [("unknown", "not known"), ("s_swappc_b64 s[30:31], s[4:5]", "through a pointer"), ("s_setpc_b64 s[4:5]", "jumps")],
)
def test_code_that_cannot_be_followed_is_refused(line, reason):
    with pytest.raises(UnreadableCode, match=reason):
        assembled(f"{START}{STORE}{line}")


def test_an_endless_loop_stops_at_the_budget_and_keeps_what_it_saw():
    found = footprint(assembled(f"{START}AGAIN:\n{STORE}s_branch AGAIN"), budget=5000)
    assert found.gap == OVER_BUDGET
    assert [list(reach.sure) for reach in found.reaches.values()] == [[(B, B + 256)]]


def test_launches_that_differ_only_in_data_are_equal():
    code = assembled(f"{START}s_load_dword s8, s[0:1], 0x10\nv_mov_b32 v2, s8\n{STORE}", "ppi")
    assert launched(code, A, B, 1) == launched(code, 0, B, 2) != launched(code, A, A, 1)


def test_an_argument_that_is_cut_short_is_unknown():
    assert writes(assembled(START + STORE, "s"), (A,)).is_blind


def test_launches_that_run_side_by_side_keep_their_own_bytes():
    code = assembled(
        f"{START}s_load_dword s8, s[0:1], 0x10\nv_cmpx_gt_u32 vcc, s8, v0\ns_cbranch_execz END\n{STORE}END:", "ppi"
    )
    launches = [launched(code, A, base, count, groups=(3, 1, 1)) for base, count in ((B, 150), (A, 0), (B, 7))]
    found = footprints(Program(code), [Part(one, one.numbered(range(3))) for one in launches], Budget())
    assert [[list(reach.sure) for reach in one.reaches.values()] for one in found] == [
        [[(B, B + 600)]],
        [],
        [[(B, B + 28)]],
    ]


@pytest.mark.parametrize(("steps", "group"), [((256, 256_000), (617, 41, 0)), ((256_000, 256), (41, 617, 0))])
def test_the_search_finds_one_workgroup_among_a_million(steps, group):
    code = assembled(f"""s_load_dwordx4 s[4:7], s[0:1], 0x0\ns_mul_i32 s2, s2, {steps[0]}\ns_mul_i32 s3, s3, {steps[1]}
        s_add_u32 s2, s2, s3\nv_lshl_add_u32 v1, v0, 2, s2\n{STORE}""")
    program, launch, budget = Program(code), launched(code, groups=(1000, 1000, 1)), Budget(100_000)
    address = B + 41 * 256_000 + 617 * 256 + 20
    near = groups_near(program, launch, bool, address, budget)
    assert witness_among(program, Part(launch, near), bool, Spans.between(address, address + 1), budget).group == group
