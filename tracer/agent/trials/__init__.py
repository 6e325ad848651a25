"""What `doctor --test` tries on this machine. A trial is a function that yields a `Diagnosis` for each line to show."""

from collections.abc import Callable, Iterable, Iterator

from hipscope.tracer.agent.doctor import Diagnosis
from hipscope.tracer.agent.trials.copies import try_copies
from hipscope.tracer.agent.trials.recording import try_recording
from hipscope.tracer.agent.trials.settings import read_settings

TRIALS: tuple[Callable[[], Iterable[Diagnosis]], ...] = (read_settings, try_copies, try_recording)


def run_trials() -> Iterator[Diagnosis]:
    for trial in TRIALS:
        yield from trial()
