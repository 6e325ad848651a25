"""MPI's functions that move data or complete a request, with their parameters.

    sbuf scount stype     what is sent; `r…` what is received. Without a count or a type, `count` and `type` are both's
    scounts splaces       a count and a displacement for each rank
    dest source root comm
    request               one that is made. `given` points to `requests` that exist, and `handle` is one by value
    flag index done indices     which of them it completed
    _ i                   any other pointer or int

After the colon: `s` or `r`, with `*` for a count that is taken once for each rank, `=` for this rank's own of the
counts, `@` for a side that only the root has, and `!` for one that it has not.
"""

from enum import Enum, auto
from itertools import product


class Role(Enum):
    """As `struct mpi_function` in native/host.h."""

    TRANSFERS = auto()
    PREPARES = auto()
    STARTS = auto()
    WAITS = auto()
    POLLS = auto()
    RELEASES = auto()
    HAS_UNKNOWN_BYTES = auto()


_SEND = "sbuf count type dest i _"
_RECEIVE = "rbuf count type source i _"
_SENDS = ("Send", "Ssend", "Rsend", "Bsend")
_TRANSFERS = {
    **dict.fromkeys(_SENDS, _SEND),
    "Recv": _RECEIVE,
    "Mrecv": "rbuf count type _",
    "Sendrecv": "sbuf scount stype dest i rbuf rcount rtype source i _",
    "Sendrecv_replace": "rbuf count type i i source i _",
    "Barrier": "_",
    "Bcast": "rbuf count type root comm : r! s@",
    "Reduce": "sbuf rbuf count type _ root comm : r@",
    "Allreduce": "sbuf rbuf count type _ comm",
    "Scan": "sbuf rbuf count type _ comm",
    "Exscan": "sbuf rbuf count type _ comm : r!",
    "Reduce_scatter": "sbuf rbuf counts type _ comm : r=",
    "Reduce_scatter_block": "sbuf rbuf count type _ comm : s*",
    "Gather": "sbuf scount stype rbuf rcount rtype root comm : r*@",
    "Gatherv": "sbuf scount stype rbuf rcounts rplaces rtype root comm : r@",
    "Scatter": "sbuf scount stype rbuf rcount rtype root comm : s*@",
    "Scatterv": "sbuf scounts splaces stype rbuf rcount rtype root comm : s@",
    "Allgather": "sbuf scount stype rbuf rcount rtype comm : r*",
    "Allgatherv": "sbuf scount stype rbuf rcounts rplaces rtype comm",
    "Alltoall": "sbuf scount stype rbuf rcount rtype comm : s* r*",
    "Alltoallv": "sbuf scounts splaces stype rbuf rcounts rplaces rtype comm",
}
_WITHOUT_BYTES = """
    Alltoallw Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw
"""
_OTHER_MOVES = """
    Put Get Accumulate Get_accumulate Rput Rget Raccumulate Rget_accumulate Win_create Win_attach Pack Unpack
"""
_OF_FILES = [
    f"File_{begun}{verb}{at}{together}"
    for begun, verb, at, together in product(("", "i"), ("read", "write"), ("", "_at"), ("", "_all"))
]


def _non_blocking(name: str) -> str:
    return f"I{name.lower()}"


def _with_request(words: str) -> str:
    parameters, colon, sides = words.partition(" :")
    return f"{parameters} request{colon}{sides}"


_BY_ROLE = {
    Role.TRANSFERS: _TRANSFERS | {_non_blocking(name): _with_request(words) for name, words in _TRANSFERS.items()},
    Role.PREPARES: {f"{name}_init": _with_request(_TRANSFERS[name]) for name in (*_SENDS, "Recv")},
    Role.STARTS: {"Start": "given", "Startall": "requests given"},
    Role.WAITS: {
        "Wait": "given",
        "Waitall": "requests given",
        "Waitany": "requests given index",
        "Waitsome": "requests given done indices",
    },
    Role.POLLS: {
        "Test": "given flag",
        "Testall": "requests given flag",
        "Testany": "requests given index flag",
        "Testsome": "requests given done indices",
        "Request_get_status": "handle flag",
    },
    Role.RELEASES: {"Request_free": "given"},
    Role.HAS_UNKNOWN_BYTES: dict.fromkeys(
        [*_WITHOUT_BYTES.split(), *map(_non_blocking, _WITHOUT_BYTES.split()), *_OTHER_MOVES.split(), *_OF_FILES], "_"
    ),
}
OWN_MODULES = r"^(?:libmpi|libopen-pal|libuc[cmpt]|libfabric|mca_)"
OWN_FUNCTIONS = r"^(?:P?MPI[A-Z]*|MPL|ompi|opal|mca|uc[cmpt]|ofi|yaks[a-z]+)_"
"""The code of an MPI and of its transports, which calls HIP to move a device buffer."""
LONG_COUNTS = "_c"
"""MPI 4 has each function that takes a count again with this ending, for counts and displacements of 64 bits."""
_COUNTING = (Role.TRANSFERS, Role.PREPARES, Role.HAS_UNKNOWN_BYTES)
MPI_FUNCTIONS = {
    f"MPI_{name}{ending}": (role, words)
    for role, own in _BY_ROLE.items()
    for name, words in own.items()
    for ending in (("", LONG_COUNTS) if role in _COUNTING else ("",))
}
