"""collective-mismatch and collective-hang, on RCCL's logs and on what PyTorch prints and dumps."""

from functools import partial
from random import Random

import pytest

import hipscope
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.loading import open_run
from tests.support.collectives import (
    BF16,
    I8,
    IOMMU,
    Communicator,
    dump_signal,
    entry,
    interleaved,
    save,
    stack,
    timeout,
    write_dumps,
    write_logs,
)
from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")


def checked(folder):
    return check(open_run([folder]), Settings(select=("collective-*",)))


def only_finding(folder):
    (finding,) = checked(folder).findings
    return finding


def statuses(report):
    return {one.status for one in report.checks if one.rule.startswith("collective-")}


def one_log(folder, ranks, program):
    lines = []
    for rank in range(ranks):
        program(Communicator(lines, rank, ranks))
    save(folder / "job.log", lines)
    return folder


def timeouts(ranks, **options):
    return [line for rank in ranks for line in timeout(rank, **options)]


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        ({}, {"name": "Broadcast"}, "collective of step 3: Broadcast against AllReduce"),
        ({}, {"datatype": BF16}, "type of step 3: bf16 against f32"),
        ({}, {"op": 2}, "reduction of step 3: max against sum"),
        ({"name": "Reduce"}, {"root": 1}, "root of step 3: 1 against 0"),
    ],
)
def test_the_odd_rank_and_the_step_are_named(tmp_path, usual, odd, words):
    calls = [usual, usual | odd, usual]
    one_log(tmp_path, 3, lambda own: own.call(times=2).call(**calls[own.rank]).call(count=own.rank))
    assert only_finding(tmp_path).title == f"Rank 1 differs from the others in the {words}"


def test_what_may_differ(tmp_path):
    def program(own):
        own.call("AllGather", *((64, I8) if own.rank else (16,))).call(op=5 + own.rank)
        for peer in range(2):  # an uneven all-to-all
            own.call("Send", 1 + own.rank + 2 * peer, root=peer).call("Recv", 1 + peer + 2 * own.rank, root=peer)
        own.call("Send", 0, root=0).destroy()

    report = checked(one_log(tmp_path, 2, program))
    assert (report.findings, statuses(report)) == ((), {"ran"})


LAYOUTS = {
    "one file": lambda rank: ("job.log", ""),
    "srun and torchrun": lambda rank: ("job.log", f"{rank // 2}: "),
    "torchrun --tee": lambda rank: ("job.log", f"[default{rank % 2}]:"),
    "timestamps": lambda rank: ("job.log", f"[2026-01-05 10:00:0{rank}] "),
    "a file for each node": lambda rank: (f"worker-{rank // 2}.log", ""),
    "torchrun --log-dir": lambda rank: (f"node{rank // 2}/{rank % 2}/stdout.log", ""),
}


def write_parallel_job(folder, layout, random, odd_rank, odd_round):
    """Three nodes of two ranks, with equal pids. A pair works together, then a pipeline, then a group across nodes."""
    rounds = [(random.choice(["AllGather", "ReduceScatter"]), random.randrange(1, 999)) for _ in range(4)]
    files = {}
    for rank in range(6):
        node, place = divmod(rank, 2)
        lines, process = [], {"pid": 70 + place, "host": f"node{node}"}
        world = Communicator(lines, rank, 6, **process)
        pair = Communicator(lines, place, 2, name=hex(0xA0 + node), **process)
        across = Communicator(lines, node, 3, name=hex(0xB0 + place), **process)
        for nth, (name, count) in enumerate(rounds):
            pair.call(name, count + node)
            for transfer, peer in (("Recv", rank - 2), ("Send", rank + 2)):
                if 0 <= peer < 6:
                    world.call(transfer, count + min(rank, peer), root=peer)
            across.call(count=count + place + ((rank, nth) == (odd_rank, odd_round)))
        file, prefix = layout(rank)
        files.setdefault(file, []).append([prefix + line for line in lines])
    for file, lines_by_rank in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        save(folder / file, interleaved(lines_by_rank, random))


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_however_a_job_is_logged_only_the_planted_fault_is_found(tmp_path, seed, layout):
    random = Random(seed)
    rank, nth = random.randrange(6), random.randrange(4)
    write_parallel_job(tmp_path, LAYOUTS[layout], random, rank, nth)
    report = checked(tmp_path)
    (finding,) = report.findings
    assert finding.title.startswith(f"Rank {rank} differs from the others in the count of step {nth + 1}:")
    assert statuses(report) == {"ran"}


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_log_that_is_cut_anywhere_raises_no_alarm(tmp_path, seed):
    random = Random(seed)
    write_parallel_job(tmp_path, LAYOUTS["one file"], random, None, None)
    text = (tmp_path / "job.log").read_text()
    cut = random.randrange(len(text) // 4, len(text) * 3 // 4)
    (tmp_path / "job.log").write_text([text[:cut], text[cut:], text[: text.index("\n", cut) + 1], text][seed])
    assert {finding.severity for finding in checked(tmp_path).findings} <= {"note"}


def test_a_receive_of_another_size(tmp_path):
    one_log(tmp_path, 2, lambda own: own.call(("Send", "Recv")[own.rank], 8 + own.rank, root=1 - own.rank))
    assert "Send of 8 f32 to rank 1; rank 1 called Recv of 9 f32 from rank 0" in only_finding(tmp_path).explanation


def all_to_all(own):
    with own.group():
        for peer in range(own.ranks):
            own.call("Send", 8, root=peer).call("Recv", 8, root=peer)


@pytest.mark.parametrize(
    ("exchanging", "words"), [((0, 2), "AllReduce against Recv"), ((1,), "Recv against AllReduce")]
)
def test_an_all_to_all_against_another_collective(tmp_path, exchanging, words):
    def program(own):
        all_to_all(own.call())
        all_to_all(own) if own.rank in exchanging else own.call()
        own.call(count=1)

    title = only_finding(one_log(tmp_path, 3, program)).title
    assert title == f"Rank 1 differs from the others in the collective of step 2: {words}"


def test_transfers_that_may_pass_a_collective(tmp_path):
    def program(own):
        transfer = [partial(own.call, "Send", root=1), partial(own.call, "Recv", root=0)][own.rank]
        with own.group():
            for call in [own.call, transfer][:: 1 - 2 * own.rank]:
                call()
        for call in [partial(own.call, "Broadcast"), transfer][:: 1 - 2 * own.rank]:  # the root need not wait
            call()
        for call in [transfer, own.call][:: 1 - 2 * own.rank]:  # nor need a small send
            call()

    assert checked(one_log(tmp_path, 2, program)).findings == ()


def test_a_pipeline_waits_for_the_rank_that_waits_for_none(tmp_path):
    def entries(rank):
        own = [f"recv {rank}<-{rank + 1}"] * (rank < 3) + [f"send {rank}->{rank - 1}"] * (rank > 0)
        stuck = [entry(1, own[0], state="started")] * (rank < 2)
        return [entry(1), *(entry(1, name) for name in own), *stuck]

    write_dumps(tmp_path, list(map(entries, range(4))))
    assert only_finding(tmp_path).title == "nccl:recv hangs at transfer 2: rank 2 never arrived"


@pytest.mark.parametrize(("steps", "severity"), [((5, 4, 5), "warning"), ((5, 4, 6), "note")])
def test_logs_that_only_stop(tmp_path, steps, severity):
    write_logs(tmp_path, 3, lambda own: own.call(times=steps[own.rank]))
    finding = only_finding(tmp_path)
    assert (finding.severity, finding.confidence) == (severity, "possible")
    assert "Rank 1 got only to step 4" in finding.explanation


def test_the_absent_ranks_own_hip_log_says_what_it_was_doing(tmp_path):
    for rank in (0, 2):
        save(tmp_path / f"rank{rank}.log", timeout(rank))
    log = HipLog(tmp_path / "rank1.log")
    log.launch("spin(float*)", log.malloc())
    log.enter("hipDeviceSynchronize")
    log.save()
    finding = only_finding(tmp_path)
    assert finding.title == "ALLREDUCE timed out at step 7: nothing shows that rank 1 arrived"
    assert "It was inside hipDeviceSynchronize, and its last kernel spin" in finding.explanation


@pytest.mark.parametrize(
    ("lines", "title", "words"),
    [
        ([dump_signal(2, 6)], "rank 2 never arrived", "got only to step 6"),
        (timeout(2, 6), "rank 2 never arrived", "its GPU may be stuck there"),
        (["[rank2]: ValueError: bad sample"], "nothing shows that rank 2 arrived", '"ValueError: bad sample"'),
        (timeout(2, 3, "RECV"), "nothing shows that rank 2 arrived", "in RECV"),
        (timeout(0, 3, group="4", job_rank=2), "nothing shows that rank 2 arrived", "waited in process group 4"),
        ([IOMMU], "though every rank in the input arrived", "iommu=pt"),
    ],
)
def test_what_a_third_rank_printed(tmp_path, lines, title, words):
    save(tmp_path / "job.log", [*lines, *timeouts([0, 1])])
    finding = only_finding(tmp_path)
    assert finding.title.endswith(title)
    assert words in finding.explanation


@pytest.mark.parametrize(
    ("kept_bytes", "words"),
    [(0, "Rank 2 is missing"), (900, "Rank 2 has a file that is cut"), (None, "the link between the GPUs")],
)
def test_beside_a_timeout_a_missing_or_cut_file_is_a_suspect(tmp_path, kept_bytes, words):
    last = write_logs(tmp_path, 3, lambda own: own.call(count=64, times=7))[2]
    last.write_bytes(last.read_bytes()[:kept_bytes])
    if kept_bytes is not None:
        report = checked(tmp_path)
        assert (report.findings, statuses(report)) == ((), {"partial"})
    save(tmp_path / "job.err", timeout(0))
    assert words in only_finding(tmp_path).explanation


def test_equal_steps_of_two_groups_are_not_compared(tmp_path):
    first, second = timeout(0, group="1"), timeout(1, numel=(8, 8), group="2", job_rank=3)
    save(tmp_path / "job.log", [*first, *second])
    assert only_finding(tmp_path).rule == "collective-hang"


def test_the_watchdogs_stacks_give_both_call_sites(tmp_path):
    save(tmp_path / "job.log", [*timeout(0), *timeout(1, operation="BROADCAST"), *stack(1, 31), *stack(0, 20)])
    assert (
        "rank 0 called ALLREDUCE of 64 elements at /src/train.py:20; "
        "rank 1 called BROADCAST of 64 elements at /src/train.py:31"
    ) in only_finding(tmp_path).explanation


def test_dumps_give_both_call_sites_and_allow_an_uneven_all_to_all(tmp_path):
    def entries(rank):
        return [entry(1, "all_to_all", (8 + rank, 9 - rank)), entry(2, sizes=(8 + rank,) * 2, line=20 + rank)]

    write_dumps(tmp_path, [entries(0), entries(1)])
    finding = only_finding(tmp_path)
    assert "count of step 2" in finding.title
    assert "8 f32 at train.py:20" in finding.explanation
    assert "9 f32 at train.py:21" in finding.explanation


def test_the_pool_finds_what_one_run_does(tmp_path):
    paths = write_dumps(tmp_path, [[entry(1), entry(2, state="started")]] * 3)
    paths[1].write_bytes(paths[1].read_bytes()[:400])
    save(tmp_path / "job.err", timeouts([0, 2], step=2))
    (apart,) = hipscope.check(tmp_path, select=["collective-*"], jobs=2).findings
    assert "Rank 1 has a file that is cut" in apart.explanation
    assert apart.explanation == only_finding(tmp_path).explanation


def test_summary_lists_collectives_by_kind_and_size(tmp_path, hipscope):
    one_log(tmp_path, 2, lambda own: own.call(times=3).call("AllGather", 16, BF16))
    rows = [line.split() for line in hipscope("summary", tmp_path).out.splitlines() if " All" in line]
    assert [(row[0], row[-1]) for row in rows] == [("6", "AllReduce"), ("2", "AllGather")]
