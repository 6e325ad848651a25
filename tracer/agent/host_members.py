"""The members of a `struct prototype` that native/host.h reads: a HIP call's effect, and an MPI call's buffers."""

from collections.abc import Iterator, Sequence

from hipscope.tracer.rocm.calls import ACTIONS, HOST_MEMORY, VALUE_BYTES, Action
from hipscope.tracer.rocm.mpi_calls import LONG_COUNTS, MPI_FUNCTIONS

_HOST_OPERANDS = ("stream", "event", "stop", "flags", "dst", "src", "size", "rows", "dpitch", "spitch", "kind")
"""As in `union host_work`."""
_EFFECTS = {
    **dict.fromkeys((Action.LAUNCH, Action.POOL_ALLOCATE, Action.POOL_FREE), "WORKS"),
    **dict.fromkeys((Action.SYNC_STREAM, Action.DESTROY_STREAM, Action.HOST_FUNCTION), "AWAITS_STREAM"),
    Action.FREE: "FREES",
    Action.RESET_DEVICE: "RESETS",
    Action.LAUNCH_GRAPH: "REPLAYS",
    Action.RECORD_EVENT: "RECORDS_EVENT",
    Action.WAIT_EVENT: "WAITS_ON_STREAM",
    Action.SYNC_EVENT: "AWAITS_EVENT",
    Action.SYNC_DEVICE: "AWAITS_ALL",
    Action.CREATE_STREAM: "MAKES_STREAM",
    Action.BEGIN_STREAM_CAPTURE: "BEGINS_CAPTURE",
    Action.END_STREAM_CAPTURE: "ENDS_CAPTURE",
}
_MAKING = {"pinned": "PINS", "managed": "MANAGES"}
_UNIT_BYTES = {"D16": 2, "D32": 4}
_COUNTS = ("count", "scount", "rcount")
_INTS = ("dest", "source", "root", "requests", "i")
_OF_FUNCTION = ("root", "comm", "request", "given", "handle", "requests", "flag", "index", "done", "indices")


def effect_members(name: str, roles: Sequence[str]) -> Iterator[tuple[str, object]]:
    if effect := _effect(name):
        yield "effect", effect
        yield "host_operands", _braced(*(roles.index(role) + 1 if role in roles else 0 for role in _HOST_OPERANDS))
        yield "unit_bytes", next((size for word, size in _UNIT_BYTES.items() if word in name), 1)
        yield "value_bytes", VALUE_BYTES.get(name)


def _effect(name: str) -> str | None:
    action = ACTIONS.get(name)
    if name in HOST_MEMORY:
        return "REGISTERS" if name == "hipHostRegister" else _MAKING[HOST_MEMORY[name]]
    if name in VALUE_BYTES:
        return "FILLS"
    if action in (Action.COPY, Action.FILL):
        may_wait = not any(word in name for word in ("Async", "DtoD", "Peer"))
        return ("COPIES" if action is Action.COPY else "FILLS") + "_AND_WAITS" * may_wait
    return _EFFECTS.get(action) if action else None


def mpi_parameters(name: str) -> str:
    """In the words of `prototypes.py`."""
    numbers = dict.fromkeys(_INTS, "i") | dict.fromkeys(_COUNTS, "n" if name.endswith(LONG_COUNTS) else "i")
    return " ".join(numbers.get(word, "_") for word in MPI_FUNCTIONS[name][1].partition(":")[0].split())


def mpi_member(name: str) -> str:
    role, words = MPI_FUNCTIONS[name]
    parameters, _, marked = words.partition(":")
    at = {word: position for position, word in enumerate(parameters.split(), 1)}
    marks = {word[0]: word[1:] for word in marked.split()}
    sides = (_side(at, letter, marks.get(letter, "")) for letter in "sr")
    positions = (at.get(word, 0) for word in _OF_FUNCTION)
    return f"&(const struct mpi_function){_braced(role.name, *sides, *positions, int(name.endswith(LONG_COUNTS)))}"


def _side(at: dict[str, int], letter: str, marks: str) -> str:
    """A side that has marks and no buffer shares the other's."""

    def own(word: str) -> int:
        return at.get(letter + word) or at.get(word, 0)

    buffer = own("buf") or (at["rbuf"] if marks else 0)
    peer = at.get("dest" if letter == "s" else "source", 0)
    extent = "OWN_OF_LIST" if "=" in marks else "LISTED" if own("counts") else "FOR_EACH_RANK" if "*" in marks else 0
    who = "ROOT" if "@" in marks else "NOT_ROOT" if "!" in marks else 0
    return _braced(buffer, own("count") or own("counts"), own("type"), peer, own("places"), extent, who)


def _braced(*members: object) -> str:
    return f"{{{', '.join(map(str, members))}}}"
