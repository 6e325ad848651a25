"""Writes what RCCL 2.27 and PyTorch 2.7 print, and what PyTorch's flight recorder dumps."""

import pickle
from contextlib import contextmanager

F32, BF16, I8 = 7, 9, 0
COMM_ID = "0xdb7ea5a919eaf902"
IOMMU = (
    'node1:5120:5120 [0] /src/rccl/src/init.cc:179 NCCL WARN Missing "iommu=pt" from kernel command line which can '
    "lead to system instablity or hang!"
)


class Communicator:
    """One rank's view. It appends to `lines`, which ranks may share."""

    def __init__(self, lines, rank, ranks, *, pid=None, name=COMM_ID, address=None, host="node", logs_init=True):
        self.lines, self.rank, self.ranks, self.launches = lines, rank, ranks, 0
        self._is_grouping = False
        pid = pid or 6000 + rank
        self.address = address or 0x7FC5D147B010 + (rank << 24) + int(name, 16) % 251 * 0x1000
        self._prefix = f"{host}:{pid}:{pid} [{rank % 8}] NCCL INFO "
        self._own = f"comm {self.address:#x} rank {rank} nranks {ranks} cudaDev {rank % 8}"
        for stage in ("START", "COMPLETE") if logs_init else ():
            self._say(f"ncclCommInitRank_impl {self._own} nvmlDev 0 busId 15000 commId {name} - Init {stage}")

    def call(self, name="AllReduce", count=1024, datatype=F32, op=0, root=0, times=1):
        for _ in range(times):
            self._say(
                f"{name}: opCount {self.launches:x} sendbuff 0x7fc3a1c91000 recvbuff 0x7fc34a000000 acc (nil) "
                f"count {count} datatype {datatype} op {op} root {root} comm {self.address:#x} [nranks={self.ranks}] "
                f"stream 0x55ac45295d20 task 0 globalrank {self.rank}"
            )
            self.launches += not self._is_grouping
        return self

    @contextmanager
    def group(self):
        self._is_grouping = True
        yield
        self._is_grouping, self.launches = False, self.launches + 1

    def destroy(self):
        self._say(f"{self._own} busId 15000 - Destroy COMPLETE")

    def _say(self, text):
        self.lines.append(self._prefix + text)


def save(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def write_logs(folder, ranks, program, name="rccl.node.{pid}.log", **options):
    """A file for each rank, as NCCL_DEBUG_FILE gives."""
    paths = []
    for rank in range(ranks):
        program(communicator := Communicator([], rank, ranks, **options))
        paths.append(save(folder / name.format(rank=rank, pid=6000 + rank), communicator.lines))
    return paths


def _torch(job_rank, text):
    return f"[rank{job_rank}]:[E903 02:44:51.162275869 ProcessGroupNCCL.cpp:632] {text}"


def timeout(rank, step=7, operation="ALLREDUCE", numel=(64, 64), group="0(default_pg)", job_rank=None):
    job_rank = rank if job_rank is None else job_rank
    work = f"WorkNCCL(SeqNum={step}, OpType={operation}, NumelIn={numel[0]}, NumelOut={numel[1]}, Timeout(ms)=600000)"
    return [
        _torch(
            job_rank,
            f"[Rank {rank}] Watchdog caught collective operation timeout: {work} ran for 600064 milliseconds before "
            "timing out.",
        ),
        _torch(
            job_rank,
            f"[PG ID {group[0]} PG GUID {group} Rank {rank}]  failure detected by watchdog at work sequence id: {step} "
            f"PG status: last enqueued work: {step}, last completed work: {step - 1}",
        ),
    ]


def stack(job_rank, line):
    """What follows a timeout if the flight recorder is on."""
    return [
        _torch(job_rank, "Stack trace of the failed collective: "),
        "#0 all_reduce from /lib/site-packages/torch/distributed/distributed_c10d.py:3174",
        f"#1 step from /src/train.py:{line}",
        "#2 <module> from /src/train.py:99",
    ]


def interleaved(lines_by_rank, random):
    turns = [rank for rank, lines in enumerate(lines_by_rank) for _ in lines]
    random.shuffle(turns)
    rests = list(map(iter, lines_by_rank))
    return [next(rests[rank]) for rank in turns]


def dump_signal(rank, enqueued):
    return _torch(
        rank,
        f"[PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective timeout from  rank 0 "
        f"and we will try our best to dump the debug info. Last enqueued NCCL work: {enqueued}, "
        f"last completed NCCL work: {enqueued}.This is most likely caused by incorrect usages of collectives",
    )


def entry(step, name="all_reduce", sizes=(64, 64), state="completed", group="0", line=10, dtype="Float"):
    frames = [
        ("all_reduce", "/lib/site-packages/torch/distributed/distributed_c10d.py", 3245),
        ("step", "train.py", line),
    ]
    return {
        "frames": [{"name": function, "filename": file, "line": number} for function, file, number in frames],
        "record_id": step - 1,
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": step,
        "p2p_seq_id": 0,
        "profiling_name": f"nccl:{name}",
        "input_sizes": [[sizes[0]]],
        "input_dtypes": [dtype],
        "output_sizes": [[sizes[1]]],
        "output_dtypes": [dtype],
        "state": state,
        "retired": state == "completed",
        "is_p2p": name.startswith(("send", "recv")),
    }


def dump(entries, groups):
    config = {name: {"name": name, "desc": "", "ranks": str(list(ranks))} for name, ranks in groups.items()}
    return {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": entries}


def write_dumps(folder, entries_by_rank, groups=None):
    paths = [folder / f"trace_{rank}" for rank in range(len(entries_by_rank))]
    for path, entries in zip(paths, entries_by_rank, strict=True):
        path.write_bytes(pickle.dumps(dump(entries, groups or {"0": range(len(paths))}), protocol=2))
    return paths
