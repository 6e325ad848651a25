"""Works out which call each return and kernel belongs to, and which kernel each packet belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from hipscope.tracer.rocm.calls import Action, names_of
from hipscope.tracer.rocm.kernel_names import INIT_HEAP, RUNTIME_KERNEL

# What a line is. These are plain integers because they are a column's values, and are compared for every call.
ENTRY, RETURN, SHADER, PACKET, ARGUMENT, MESSAGE, QUEUE, CHATTER = range(8)

_LAUNCHES = frozenset(names_of(Action.LAUNCH))
_ISSUERS = frozenset(
    names_of(Action.COPY, Action.FILL, Action.LAUNCH_GRAPH, Action.INSTANTIATE, Action.UPDATE_GRAPH, Action.OTHER_WORK)
)
# Some calls log no return, as when they are captured, so the open ones must be bounded.
_MOST_OPEN_CALLS = 256
_MOST_NESTED_CALLS = 4


@dataclass(slots=True)
class _Call:
    id: int
    name: str
    has_kernel: bool = False


@dataclass(slots=True)
class _Thread:
    """A thread, or all threads of a process whose log has no thread ids."""

    calls: list[_Call] = field(default_factory=list)
    kernels: list[int] = field(default_factory=list)
    """Those whose packet may still come."""


class Nesting:
    def __init__(self) -> None:
        self._threads: defaultdict[int, _Thread] = defaultdict(_Thread)

    def owners(self, records: Iterable[tuple[int, int, int, bool, str]]) -> list[int | None]:
        """Takes (id, kind, thread key, whether that is one thread, call or kernel name), and gives an id for each."""
        threads = self._threads
        owners: list[int | None] = []
        for record, kind, key, is_one_thread, name in records:
            thread = threads[key]
            if kind == ENTRY:
                _enter(thread, _Call(record, name), is_one_thread)
                owners.append(None)
            elif kind == RETURN:
                owners.append(_leave(thread, name, is_one_thread))
            elif kind == SHADER:
                owners.append(_launch(thread, record, name, is_one_thread))
            else:
                owners.append(thread.kernels.pop() if thread.kernels else None)
        return owners

    def unfinished(self) -> list[int]:
        """The calls and kernels that a later line may still add to."""
        self._threads = defaultdict(_Thread, {key: t for key, t in self._threads.items() if t.calls or t.kernels})
        calls = [call.id for thread in self._threads.values() for call in thread.calls]
        return calls + [kernel for thread in self._threads.values() for kernel in thread.kernels]


def _enter(thread: _Thread, call: _Call, is_one_thread: bool) -> None:
    calls = thread.calls
    calls.append(call)
    if len(calls) > (_MOST_NESTED_CALLS if is_one_thread else _MOST_OPEN_CALLS):
        # Without thread ids the oldest may be a thread that is blocked in a wait, and will yet return.
        stale = (i for i, old in enumerate(calls) if is_one_thread or old.name in _LAUNCHES or old.name in _ISSUERS)
        del calls[next(stale, 0)]


def _leave(thread: _Thread, name: str, is_one_thread: bool) -> int | None:
    calls = thread.calls
    named = [index for index, call in enumerate(calls) if call.name == name]
    if not named:
        return None
    index = named[-1]
    if not is_one_thread and name in _LAUNCHES:  # a launch that has yet to show its kernel is not done
        index = next((index for index in reversed(named) if calls[index].has_kernel), index)
    call = calls.pop(index)
    if is_one_thread:
        del calls[index:]
    if is_one_thread or not calls:
        thread.kernels.clear()
    return call.id


def _launch(thread: _Thread, kernel: int, name: str, is_one_thread: bool) -> int | None:
    # The heap's set-up kernel runs between another kernel's name and its packet.
    if is_one_thread and name != INIT_HEAP:
        thread.kernels.clear()
    thread.kernels.append(kernel)
    if not thread.calls:
        del thread.kernels[:-2]  # a kernel, and the heap's inside it
        return None
    del thread.kernels[:-_MOST_OPEN_CALLS]
    is_internal = name.startswith(RUNTIME_KERNEL)
    call = thread.calls[-1]
    if not is_one_thread and len(thread.calls) > 1:
        call = max(reversed(thread.calls), key=lambda candidate: _fitness(candidate, is_internal))
    call.has_kernel |= not is_internal
    return call.id


def _fitness(call: _Call, is_internal: bool) -> int:
    """How well an open call fits a kernel, when the log does not say whose thread printed it."""
    if call.name in _LAUNCHES:
        return 1 if is_internal or call.has_kernel else 3
    if call.name in _ISSUERS:
        return 2 if is_internal or "Graph" in call.name else 1
    return 0
