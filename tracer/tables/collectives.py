"""What the ranks of a job asked of each other."""

from enum import StrEnum

from hipscope.tracer.tables.schema import ID, ORIGIN, PROCESS, Column, Holds, Table


class Witness(StrEnum):
    """What told of a collective. The earlier ones know more."""

    RECORDING = "recording"
    LOG = "log"
    DUMP = "dump"
    WATCHDOG = "watchdog"


class State(StrEnum):
    COMPLETED = "completed"
    PENDING = "pending"
    TIMED_OUT = "timed out"


class Change(StrEnum):
    JOINED = "joined"
    LEFT = "left"
    LOST = "lost"
    """Of no one communicator: from here on, the source may lack calls."""


_MEMBER = (
    Column("communicator", Holds.TEXT, "The same on all its ranks: RCCL's id, or PyTorch's process group"),
    Column("rank", Holds.INTEGER, "The caller's rank in the communicator"),
    Column("ranks", Holds.INTEGER, "How many ranks the communicator has"),
    Column(
        "witness", Holds.TEXT, "`recording`, RCCL's `log`, or PyTorch's `dump` or `watchdog`. Each has its own rows"
    ),
    Column("handle", Holds.ADDRESS, "The communicator's address in the process", internal=True),
    Column("device", Holds.INTEGER, "The rank's GPU, in a recording", internal=True),
)

COLLECTIVES = Table(
    "collectives",
    "One row per collective, send or receive that a rank asked for.",
    (
        ID,
        PROCESS,
        Column("call", Holds.EVENT, "Its row in `calls`, in a recording"),
        *_MEMBER,
        Column(
            "step", Holds.INTEGER, "Its place among the communicator's collectives, or the pair's transfers, from 1"
        ),
        Column("operation", Holds.TEXT, "Such as `AllReduce`, `ReduceScatter`, `AllToAll`, `Send` or `Recv`"),
        Column("name", Holds.TEXT, "The operation as the source spells it"),
        Column(
            "count", Holds.INTEGER, "Its elements; of a gather or scatter, one rank's share. Null if they may differ"
        ),
        Column("datatype", Holds.TEXT, "Their type, such as `f32` or `bf16`"),
        Column("size_bytes", Holds.INTEGER, "The size of those elements; of PyTorch's all-to-all, of its input"),
        Column("reduction", Holds.TEXT, "`sum`, `product`, `max`, `min`, `average` or `custom`"),
        Column("root", Holds.INTEGER, "The root's rank; of a send or receive, the other rank"),
        Column("state", Holds.TEXT, "`completed`, `pending` or `timed out`, where PyTorch says"),
        Column("site", Holds.TEXT, "Where the program asked for it"),
        *(
            Column(f"{side}_{name}", Holds.INTEGER, f"Of an uneven all-to-all's buffer, {what}", internal=True)
            for side in ("src", "dst")
            for name, what in (("first", "the first element used"), ("count", "how many; -1 if there are gaps"))
        ),
        Column("launches", Holds.INTEGER, "RCCL's `opCount`: the communicator's launches before it", internal=True),
        Column("unlogged", Holds.INTEGER, "How many of those have no row", internal=True, derived=True),
        Column("joined", Holds.EVENT, "Its row in `communicator_changes`", internal=True, derived=True),
        *ORIGIN,
    ),
)

COMMUNICATOR_CHANGES = Table(
    "communicator_changes",
    "One row each time that a rank is seen to be in a communicator, or to leave it.",
    (
        ID,
        PROCESS,
        Column("change", Holds.TEXT, "A `Change`"),
        *_MEMBER,
        Column("reached", Holds.INTEGER, "The last step that the rank had asked for, if the source says"),
        Column("lacks_start", Holds.BOOLEAN, "The source may lack the first calls, and numbers the others itself"),
        Column("job_ranks", Holds.TEXT, "The rank in the job of each of the communicator's, with blanks between"),
        *ORIGIN,
    ),
)
