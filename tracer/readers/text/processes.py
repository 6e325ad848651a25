"""Sorts the lines of one file into processes."""

import re
from collections import defaultdict

import polars as pl

from hipscope.tracer.readers.text.wrappers import PYTORCH_RANK, rank_in
from hipscope.tracer.tables.shows import Shows

_OF_PYTORCH = re.compile(PYTORCH_RANK)


class Processes:
    """A process is a launcher's label and a pid. A line without a pid goes with its label's latest."""

    def __init__(self) -> None:
        self.shows: defaultdict[int, Shows] = defaultdict(lambda: Shows.OUTPUT)
        self.ranks: dict[int, int] = {}
        """Of the processes whose labels do not tell them apart."""
        self._numbers: dict[tuple[str, int | None, str], int] = {}
        """By label, pid and, for a pid that several machines have, the host."""
        self._latest_pid: dict[str, int | None] = {}
        self._told: dict[int, tuple[int, str]] = {}
        """The pid and host of a process, as buffered lines told them."""

    def number(self, label: str, pid: int | None) -> int:
        if (label, pid, "") not in self._numbers and pid is not None and (label, None, "") in self._numbers:
            self._numbers[label, pid, ""] = self._numbers.pop((label, None, ""))
        return self._numbers.setdefault((label, pid, ""), len(self._numbers))

    def of_pid(self, process: int, pid: int, host: str, *, alone: bool) -> int:
        """For a buffered line that names its pid, which says nothing of the lines around it.

        It was assigned to `process`, and is `alone` if no such line of that process names another pid.
        """
        label, known_pid, _ = list(self._numbers)[list(self._numbers.values()).index(process)]
        is_own = alone and known_pid is None and self._told.get(process, (pid,))[0] == pid
        key = label, pid, ""
        number = process if is_own and key not in self._numbers else self._numbers.setdefault(key, len(self._numbers))
        _, first_host = self._told.setdefault(number, (pid, host))
        # Output that lacks its newline runs into the host's name.
        if not host.endswith(first_host) and not first_host.endswith(host):
            number = self._numbers.setdefault((label, pid, host), len(self._numbers))
            self._told[number] = pid, host
        return number

    def assign(self, lines: pl.DataFrame) -> pl.Series:
        """The process of each line, from `label`, `pid` and `known`.

        Program output such as `12: loss 0.3` looks labelled too, so a label counts only once it has been on a line
        that is `known` to come from ROCm. One of PyTorch's makes them all count.
        """
        labels = {"", *self._latest_pid, *lines.filter("known")["label"].unique()}
        if any(_OF_PYTORCH.search(label) for label in labels):
            labels.update(filter(_OF_PYTORCH.search, lines["label"].unique()))
        label = pl.when(pl.col("label").is_in(labels)).then("label").otherwise(pl.lit(""))
        earlier = pl.col("label").replace_strict(self._latest_pid, default=None, return_dtype=pl.Int64)
        pid = pl.col("pid").forward_fill().over("label")
        pid = pid.fill_null(earlier) if self._latest_pid else pid
        keys = lines.lazy().select(label.alias("label"), "pid").with_columns(pid)
        keyed = keys.with_columns(pl.col("pid").backward_fill().over("label")).collect()
        self._latest_pid.update(keyed.unique("label", keep="last").iter_rows())
        distinct = keyed.unique(maintain_order=True)
        numbers = pl.Series("process", [self.number(*key) for key in distinct.iter_rows()], dtype=pl.Int64)
        if len(numbers) == 1:
            return numbers.new_from_index(0, len(lines))
        numbered = distinct.with_columns(numbers)
        return keyed.join(numbered, on=["label", "pid"], nulls_equal=True, maintain_order="left")["process"]

    def table(self) -> pl.DataFrame:
        rows = [
            (number, label or None, pid or told_pid, host, self.shows[number])
            for (label, pid, _), number in self._numbers.items()
            for told_pid, host in [self._told.get(number, (None, None))]
        ]
        schema = {"process": pl.Int64, "label": pl.String, "pid": pl.Int64, "host": pl.String, "shows": pl.Int64}
        frame = pl.DataFrame(rows, schema, orient="row")
        if not frame["label"].count() and not self.ranks:
            return frame
        return frame.with_columns(rank=pl.col("process").replace_strict(self.ranks, default=rank_in(pl.col("label"))))


class OneProcess(Processes):
    """For a file that is known to be all of one."""

    def __init__(self, pid: int | None) -> None:
        super().__init__()
        self.number("", pid)

    def of_pid(self, process: int, pid: int, host: str, *, alone: bool) -> int:
        return process

    def assign(self, lines: pl.DataFrame) -> pl.Series:
        return pl.zeros(len(lines), pl.Int64, eager=True).alias("process")
