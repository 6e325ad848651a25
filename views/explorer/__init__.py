"""The terminal explorer. Importing this loads nothing heavy; `explore` does."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

StrPath = str | os.PathLike[str]

# Python's default lets a busy worker keep the interpreter for 5 ms each time that drawing gives it up.
_SWITCH_SECONDS = 0.0005
_OBJECTS_PER_COLLECTION = 20_000  # the models make millions of rows, and no cycles


def has_terminal() -> bool:
    """Textual draws on standard error. Standard output says whether a person or a pipe is reading."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return False
    if sys.stdin and sys.stdin.isatty():
        return True
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def explore(
    paths: Sequence[StrPath],
    *,
    follow: bool = False,
    finished: Callable[[], bool] | None = None,
    compare: Sequence[StrPath] = (),
    binaries: tuple[Path, ...] = (),
) -> None:
    """Shows the run in `paths` until the user quits. Raises `HipscopeError` if there is nothing to show.

    With `follow` the paths may grow, or not exist yet. `finished` says when their writer has ended, after which the
    checks judge how the log ends too. `compare` is a good run for the diff.
    """
    # Textual draws on a timer, and a change of view takes two ticks. At its 60 a second those are most of the wait.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    from hipscope.views.explorer.app import Explorer
    from hipscope.views.explorer.loader import Loader
    from hipscope.views.explorer.pipes import Pipes

    with Pipes(paths) as pipes:
        if pipes.any and not follow:
            follow, finished = True, pipes.drained
        loader = Loader(pipes.paths, follow=follow, finished=finished, names=paths, binaries=binaries)
        app = Explorer(loader, compare=compare)
        switch_seconds, thresholds = sys.getswitchinterval(), gc.get_threshold()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # or each full collection walks all that the libraries imported, and a frame is late
        try:
            failure = app.run()
        finally:
            loader.stop()
            sys.setswitchinterval(switch_seconds)
            gc.set_threshold(*thresholds)
        if failure := failure or pipes.failure:
            raise pipes.without_scratch(failure)
