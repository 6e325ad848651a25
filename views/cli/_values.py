"""The options of `record --values`."""

import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.views.cli._shared import size_in_bytes

_LONGEST_WAIT_S = 86400


def _launches(_context: click.Context, _parameter: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{0,15})(?:(-)(\d{0,15}))?", text)
    first, dash, last = found.groups() if found else ("0", "", "")
    chosen = range(int(first or 1), int(last or (sys.maxsize - 1 if dash else first or 0)) + 1)
    if not chosen or chosen.start < 1:
        raise click.BadParameter("give the numbers of launches, from 1, such as 500-600, 500- or -600.")
    return chosen


def _limit(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is not None and not size_in_bytes(text):
        raise click.BadParameter("give a size, such as 64K or 2G.")
    return None if text is None else size_in_bytes(text)


def _seconds(_context: click.Context, _parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= _LONGEST_WAIT_S:
        raise click.BadParameter(f"give a number of seconds above 0, and up to {_LONGEST_WAIT_S}.")
    return seconds


_BOUNDS = {
    "kernels": click.option(
        "--values-kernels", "kernels", metavar="PATTERN", help="Only of kernels with such names, as in 'softmax*'."
    ),
    "launches": click.option(
        "--values-launches", "launches", metavar="FIRST-LAST", callback=_launches, help="Only of these launches."
    ),
    "limit_bytes": click.option(
        "--values-limit",
        "limit_bytes",
        metavar="SIZE",
        callback=_limit,
        help=f"Only of ranges up to this size.  [default: {ValueOptions.limit_bytes >> 20}M]",
    ),
    "patience_s": click.option(
        "--values-timeout",
        "patience_s",
        metavar="SECONDS",
        type=float,
        callback=_seconds,
        help=f"Skip a step that takes longer.  [default: {ValueOptions.patience_s}]",
    ),
}
_VALUES = click.option(
    "--values",
    is_flag=True,
    help="Wait for each launch, copy and fill, and keep digests and statistics of its data. The next four imply it.",
)


def value_options(command: Callable[..., int]) -> Callable[..., int]:
    """Gives the command one parameter for them all, `values`."""

    @wraps(command)
    def with_values(*, values: bool, **others: Any) -> int:
        bounds = {name: bound for name in _BOUNDS if (bound := others.pop(name)) is not None}
        return command(values=ValueOptions(**bounds) if values or bounds else None, **others)

    decorated: Callable[..., int] = with_values
    for option in reversed([_VALUES, *_BOUNDS.values()]):
        decorated = option(decorated)
    return decorated
