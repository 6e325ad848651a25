"""What the agent records that is in no runtime log. Linking moves it into the shared tables, so none is public."""

from hipscope.tracer.tables.events import PROCESSES
from hipscope.tracer.tables.schema import ID, ORIGIN, PROCESS, THREAD, Column, Holds, Table

RECORD_HEAD = r"^hipscope \d+ [0-9a-f]+ \d+ "
"""How each of its lines begins: with the pid, the thread and the time."""

_NUMBER = Column("number", Holds.INTEGER, "The packet's number in its process")
_ARGUMENTS = Column("args", Holds.TEXT, "`OFFSET:BYTES` for each argument, or `OFFSET*BYTES` for a pointer")

CALL_NOTES = Table(
    "agent_call_notes",
    "One row per thing said of a call.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("kind", Holds.TEXT, "`enter`: of the call with this id. `call`: the next. `made`, `node`: the last"),
        Column("name", Holds.TEXT, "The function"),
        Column("at", Holds.ADDRESS, "Where the program called it"),
        Column("handle", Holds.ADDRESS, "What it made, or the graph node that it set"),
        Column("symbol", Holds.TEXT, "That node's kernel"),
        _ARGUMENTS,
        *ORIGIN,
    ),
)

SITES = Table(
    "agent_sites",
    "One row per address in the program's code that a call was made from.",
    (PROCESS, Column("at", Holds.ADDRESS, "The address"), Column("site", Holds.TEXT, "Its line, or module and offset")),
)

PACKETS = Table(
    "agent_packets",
    "One row per dispatch packet, as it went to the GPU.",
    (
        ID,
        PROCESS,
        THREAD,
        _NUMBER,
        Column("queue", Holds.ADDRESS, "The hardware queue"),
        Column("kernarg_address", Holds.ADDRESS, "Where its arguments lay"),
        _ARGUMENTS,
        *ORIGIN,
    ),
)

PACKET_TIMES = Table(
    "agent_packet_times",
    "One row per packet that the GPU finished.",
    (PROCESS, _NUMBER, Column("start_ns", Holds.INTEGER, "Its start"), Column("end_ns", Holds.INTEGER, "Its end")),
)

PROCESS_FACTS = Table("agent_processes", "The columns of `processes` that the agent knows.", PROCESSES.columns)

RECORDED_GAPS = Table("agent_gaps", "One row per place where a recording says that it lacks calls.", (ID, PROCESS))
