"""RCCL's operations and types, under one name each however RCCL and PyTorch spell them."""

import re
from enum import StrEnum
from functools import cache, lru_cache


class Operation(StrEnum):
    """Of two whose names nest, the longer comes first."""

    ALL_REDUCE = "AllReduce"
    REDUCE_SCATTER = "ReduceScatter"
    ALL_GATHER = "AllGather"
    UNEVEN_ALL_TO_ALL = "AllToAllv"
    ALL_TO_ALL = "AllToAll"
    BROADCAST = "Broadcast"
    BARRIER = "Barrier"
    REDUCE = "Reduce"
    GATHER = "Gather"
    SCATTER = "Scatter"
    SEND = "Send"
    RECEIVE = "Recv"


REDUCING = (Operation.ALL_REDUCE, Operation.REDUCE_SCATTER, Operation.REDUCE)
ROOTED = (Operation.BROADCAST, Operation.REDUCE, Operation.GATHER, Operation.SCATTER)
MEETING = (Operation.ALL_REDUCE, Operation.REDUCE_SCATTER, Operation.ALL_GATHER, Operation.ALL_TO_ALL)
"""No rank completes them before all have come."""
TRANSFERS = (Operation.SEND, Operation.RECEIVE)
"""They concern two ranks, and the others all of a communicator's."""

TYPES = ("i8", "u8", "i32", "u32", "i64", "u64", "f16", "f32", "f64", "bf16", "f8e4m3", "f8e5m2")
"""By `ncclDataType_t`."""
REDUCTIONS = ("sum", "product", "max", "min", "average")
"""By `ncclRedOp_t`. Higher numbers are the program's own, and differ from rank to rank."""
TYPE_BYTES = {
    **dict.fromkeys(("i8", "u8", "f8e4m3", "f8e5m2"), 1),
    **dict.fromkeys(("i16", "f16", "bf16"), 2),
    **dict.fromkeys(("i32", "u32", "f32"), 4),
    **dict.fromkeys(("i64", "u64", "f64", "c32"), 8),
    "c64": 16,
}
TORCH_TYPES = {
    "Bool": "u8",
    "Byte": "u8",
    "Char": "i8",
    "Short": "i16",
    "Int": "i32",
    "Long": "i64",
    "Half": "f16",
    "BFloat16": "bf16",
    "Float": "f32",
    "Double": "f64",
    "ComplexFloat": "c32",
    "ComplexDouble": "c64",
    "Float8_e4m3fn": "f8e4m3",
    "Float8_e4m3fnuz": "f8e4m3",
    "Float8_e5m2": "f8e5m2",
    "Float8_e5m2fnuz": "f8e5m2",
}

GROUP_END = "ncclGroupEnd"
GROUP_EDGES = ("ncclGroupStart", GROUP_END, "ncclGroupSimulateEnd")
_PROTOTYPES = {
    "AllReduce ReduceScatter": "src dst count datatype reduction comm stream",
    "Reduce": "src dst count datatype reduction root comm stream",
    "AllGather AllToAll AlltoAll": "src dst count datatype comm stream",
    "AllToAllv AlltoAllv": "src src_count src_first dst dst_count dst_first datatype comm stream",
    "Broadcast Gather Scatter": "src dst count datatype root comm stream",
    "Bcast": "dst count datatype root comm stream",
}
RCCL_PROTOTYPES = {
    **{f"nccl{name}": f"{words} step" for names, words in _PROTOTYPES.items() for name in names.split()},
    "ncclAllReduceWithBias": "src dst count datatype reduction comm stream _ step",
    "ncclSend": "src count datatype root comm stream",
    "ncclRecv": "dst count datatype root comm stream",
    **dict.fromkeys(GROUP_EDGES, ""),
    **dict.fromkeys(("ncclCommInitRank", "ncclCommInitRankConfig", "ncclCommInitRankScalable"), "made i i"),
    "ncclCommInitAll": "_ i",
    "ncclCommSplit": "comm i i",
    **dict.fromkeys(("ncclCommShrink", "ncclCommFinalize", "ncclCommDestroy", "ncclCommAbort"), "comm"),
}
"""As in `prototypes.py`, and as agent/native/rccl.c amends them."""
IN_PROGRESS = "ncclInProgress"
ACCEPTED = ("ncclSuccess", IN_PROGRESS)

DEFAULT_GROUP = "process group 0"
"""PyTorch's group of all ranks."""
LINE_PREFIX = r"(?P<host>[\w.-]+):(?P<pid>\d{1,9}):\d+ \[-?\d+\] NCCL INFO "
_PYTORCHS_FILE = re.compile(r"/torch/|\.(?:cpp|h|c)$|^(?:\?\?)?$")
NO_IOMMU_PASSTHROUGH = r'Missing "iommu=pt"'


@cache
def operation_of(name: str) -> Operation | None:
    """For `ncclAllGather`, `mscclFuncAllGather`, `_ALLGATHER_BASE` and `nccl:all_gather` alike."""
    letters = name.lower().replace("_", "").replace("bcast", "broadcast")
    return next((operation for operation in Operation if operation.lower() in letters), None)


def group_name(guid: str) -> str:
    return f"process group {guid}"


@lru_cache
def is_programs_own(file: str) -> bool:
    """Of a frame in the stack of a collective."""
    return not _PYTORCHS_FILE.search(file)
