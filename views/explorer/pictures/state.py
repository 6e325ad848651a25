"""The state page: streams, handles and buffers at one event."""

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.replay import ProcessState, Replay
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import clip, joined, pad
from hipscope.views.explorer.pictures.memory import kind_text, size_text
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.wording import stream_name

_MOST_ROWS = 40
_MOST_BLOCKS = 8


def state_at(snapshot: Snapshot, replay: Replay, event: Event) -> Drawing:
    state = replay.state(event)
    live_bytes = int(state.buffers["size_bytes"].filter(state.buffers["parent"].is_null()).sum())
    newest = state.buffers.head(_MOST_ROWS).to_dicts()

    def draw(page: Page) -> None:
        page.heading("In flight: issued, and " + ("not ended on the GPU" if replay.timed else "not yet waited for"))
        if replay.timed or replay.knows_waits:
            _streams(page, snapshot, state, event)
        else:
            page.text("The input shows neither waits nor GPU times. AMD_LOG_LEVEL=3 or higher logs the waits.", "dim")
        if state.handles:
            _heading(page, "Handles")
        for handle in state.handles[:_MOST_ROWS]:
            on = (
                f"on {stream_name(snapshot, event.process, handle.stream)}"
                if handle.stream is not None
                else "no stream seen yet"
            )
            kind = "Synchronizer" if handle.library == "hipblaslt" else "workspace"
            workspace = f"{kind} buf {handle.buffer}, {size_text(handle.workspace_bytes)}" if handle.buffer else ""
            facts = [(f"handle {handle.handle} {handle.library}", ""), (on, "bold"), (workspace, "link")]
            page.add(*joined(facts, "  "), link=Link("memory", buffer=handle.buffer) if handle.buffer else None)
        live = f"{naming.counted(len(state.buffers), 'live buffer')}, {naming.size(live_bytes)}"
        _heading(page, live if replay.knows_buffers else "The input shows no allocations")
        for row in newest:
            facts = [(pad(f"buf {row['buffer']}", 11), "link"), (pad(size_text(row["size_bytes"]), 14, right=True), "")]
            facts += [(f"  {naming.address(row['address'])}  {naming.tensor(row) or kind_text(row['kind'])}", "dim")]
            page.add(
                *facts,
                ("  new" if row["created"] == event.id else "", "good"),
                link=Link("memory", buffer=row["buffer"]),
            )
        if len(state.buffers) > len(newest):
            page.add((f"and {len(state.buffers) - len(newest):,} older", "dim"))

    return draw


def _heading(page: Page, title: str) -> None:
    page.heading(title, gap=page.height >= 20)


def _streams(page: Page, snapshot: Snapshot, state: ProcessState, event: Event) -> None:
    room = max(page.height // 2, 4)
    shown = state.streams if len(state.streams) <= room else [lane for lane in state.streams if lane.in_flight]
    for lane in shown[:_MOST_ROWS]:
        label = stream_name(snapshot, event.process, lane.stream, brief=True) or "GPU"
        name = (pad(label, 12), "bold" if lane.stream == event.stream else "")
        latest = [found for found in map(snapshot.events.get, reversed(lane.latest)) if found]
        if not latest:
            page.add(name, ("idle", "faint"))
            continue
        blocks = "▪" * min(lane.in_flight, _MOST_BLOCKS) + f" {lane.in_flight:,}"
        names = ", ".join(clip(snapshot.events.label(found), 40, middle=True) for found in latest)
        page.add(name, (pad(blocks, _MOST_BLOCKS + 8), "kernel"), (names, ""), link=Link("events", latest[0].id))
    if hidden := len(state.streams) - len(shown[:_MOST_ROWS]):
        page.add(
            (f"and {naming.counted(hidden, 'more stream')}" + (", idle" if len(shown) <= _MOST_ROWS else ""), "faint")
        )
