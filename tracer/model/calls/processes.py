"""What is known of each process as a whole: its ROCm release, and how much of it the sources show."""

import re
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import MESSAGES, PROCESSES
from hipscope.tracer.tables.shows import USE_OF_ROCM, Shows

Release = tuple[int, int, int]
FIRST_ASYNCHRONOUS_LOG: Release = (7, 13, 0)
"""From this release the log is written a little late unless `AMD_LOG_ASYNC=0`, and other output can overtake it."""

_TRACED = Shows.ERRORS | Shows.UNEDITED  # with only the first, the runtime has logged something
_OLDEST: Release = (0, 0, 0)
_NEWEST: Release = (99, 99, 99)
# Up to 7.14, HIP has the number of its ROCm release.
_BY_HIP_VERSION = {(7, 15): (10, 0), (7, 16): (10, 1), (7, 17): (10, 2), (7, 18): (10, 3)}
_BY_PREFIX: dict[str, tuple[Release, Release]] = {
    "4.5": (_OLDEST, (4, 99, 99)),
    "5.0": ((5, 0, 0), (5, 6, 99)),
    "5.7": ((5, 7, 0), (6, 2, 99)),
    "6.3": ((6, 3, 0), (6, 3, 99)),
    "6.4": ((6, 4, 0), _NEWEST),
}
# The line of rocvirtual.cpp that prints `ShaderName`, by minor release. Patches move it a little.
_BY_SHADER_LINE = {
    2676: (4, 5), 2711: (4, 5), 2727: (5, 0), 2738: (5, 1), 2723: (5, 2), 2749: (5, 3), 2769: (5, 3), 2774: (5, 4),
    2847: (5, 5), 2852: (5, 6), 2853: (5, 6), 2897: (5, 7), 2901: (5, 7), 2925: (6, 0), 3016: (6, 1), 3028: (6, 2),
    3056: (6, 3), 3058: (6, 3), 3236: (6, 4), 3237: (6, 4), 3503: (7, 1), 3596: (7, 2), 3631: (7, 2),
}  # fmt: skip
# The line of hip_graph.cpp that logs `hipGraphLaunch`, which tells apart the patches of 5.2.
_BY_GRAPH_LAUNCH_LINE: dict[int, tuple[Release, Release]] = {
    904: ((5, 0, 0), (5, 0, 99)),
    938: ((5, 1, 0), (5, 1, 99)),
    1021: ((5, 2, 0), (5, 2, 1)),
    1032: ((5, 2, 3), (5, 2, 3)),
    1190: ((5, 3, 0), (5, 3, 99)),
}


@dataclass(frozen=True)
class Releases:
    """The range of ROCm releases that a process may have run on."""

    oldest: Release = _OLDEST
    newest: Release = _NEWEST

    def may_be_before(self, major: int, minor: int, patch: int = 0) -> bool:
        return self.oldest < (major, minor, patch)

    def may_be_from(self, major: int, minor: int, patch: int = 0) -> bool:
        return self.newest >= (major, minor, patch)

    def within(self, oldest: Release, newest: Release) -> bool:
        return oldest <= self.oldest and self.newest <= newest

    def narrowed(self, oldest: Release, newest: Release) -> "Releases":
        """Unchanged if the clue contradicts what is known, since earlier clues are the firmer ones."""
        narrower = Releases(max(self.oldest, oldest), min(self.newest, newest))
        return narrower if narrower.oldest <= narrower.newest else self

    def __str__(self) -> str:
        oldest, newest = (f"{major}.{minor}" for major, minor, _ in (self.oldest, self.newest))
        if self.newest == _NEWEST:
            return "unknown" if self.oldest == _OLDEST else f"{oldest} or later"
        if self.oldest == _OLDEST:
            return f"before {self.newest[0] + 1}.0"
        return oldest if oldest == newest else f"{oldest} to {newest}"


@dataclass(frozen=True)
class Process:
    number: int
    pid: int | None
    rank: int | None
    releases: Releases
    shows: Shows
    is_cut: bool
    """Its recording stopped early, and it went on."""

    @property
    def logs_calls(self) -> bool:
        return Shows.CALLS in self.shows

    @property
    def is_recorded(self) -> bool:
        return Shows.UNEDITED in self.shows

    @property
    def has_start(self) -> bool:
        return Shows.START in self.shows

    @property
    def is_mixed(self) -> bool:
        """Its log holds several processes or runs."""
        return Shows.SEVERAL_RUNS in self.shows

    @property
    def is_whole(self) -> bool:
        """Its log holds one run, from the start."""
        return self.has_start and not self.is_mixed

    @property
    def has_late_log(self) -> bool:
        """Its release writes the log late by default. The recorder turns that off."""
        return not (self.releases.may_be_before(*FIRST_ASYNCHRONOUS_LOG) or self.is_recorded)

    @property
    def name(self) -> str:
        if self.rank is not None:
            return f"rank {self.rank}"
        return f"process {self.number}" if self.pid is None else f"pid {self.pid}"


@per_run
def process_table(run: Run) -> pl.DataFrame:
    return run.recorded(PROCESSES).collect()


def process_row(run: Run, process: int) -> Row:
    return process_table(run).filter(process=process).row(0, named=True)


@per_run
def messages(run: Run) -> pl.DataFrame:
    return run.recorded(MESSAGES).sort("id").collect()


@per_run
def processes(run: Run) -> dict[int, Process]:
    return {
        row["process"]: Process(
            number=row["process"],
            pid=row["pid"],
            rank=row["rank"],
            releases=_releases(row),
            shows=Shows(row["shows"] or 0),
            is_cut=bool(row["is_cut"]),
        )
        for row in process_table(run).iter_rows(named=True)
    }


def users_of_rocm(run: Run) -> list[Process]:
    """The processes that checks are about. A launcher whose output is among the inputs is none, unless it is alone."""
    everyone = list(processes(run).values())
    return [one for one in everyone if one.shows & USE_OF_ROCM or one.shows & _TRACED == Shows.ERRORS] or everyone


def _releases(row: Row) -> Releases:
    releases = Releases()
    if stated := re.match(r"(\d{1,2})\.(\d{1,2})", str(row["hip_version"])):
        releases = _containing_hip(int(stated[1]), int(stated[2]))
    if row["prefix_style"] in _BY_PREFIX:
        releases = releases.narrowed(*_BY_PREFIX[row["prefix_style"]])
    elif row["log_level"] == 3:  # earlier releases put thread ids on every level
        releases = releases.narrowed((6, 3, 0), _NEWEST)
    if minor_release := _BY_SHADER_LINE.get(row["shader_line"]):
        releases = releases.narrowed((*minor_release, 0), (*minor_release, 99))
    if patches := _BY_GRAPH_LAUNCH_LINE.get(row["graph_launch_line"]):
        releases = releases.narrowed(*patches)
    return releases


def _containing_hip(major: int, minor: int) -> Releases:
    if (major, minor) > max(_BY_HIP_VERSION):
        return Releases(oldest=(*max(_BY_HIP_VERSION.values()), 0))
    release = _BY_HIP_VERSION.get((major, minor), (major, minor))
    return Releases((*release, 0), (*release, 99))
