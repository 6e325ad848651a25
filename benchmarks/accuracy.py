"""Leaves out each wait of MAGMA and llama.cpp in turn, and counts what is reported."""

import re
import tempfile
from collections import Counter
from pathlib import Path

import hipscope
from benchmarks.beds import PROGRAMS, has_apps, record_app, run_app
from hipscope import Severity

NOTHING = "nothing"
OUTCOMES = [*(severity.value for severity in (Severity.ERROR, Severity.WARNING, Severity.NOTE)), NOTHING]
RACES = ("stream-race", "null-stream-race", "workspace-overlap", "handle-stream-switch", "host-race", "use-after-free")


def run() -> None:
    if not has_apps():
        return
    totals = {}
    for name, line in PROGRAMS.items():
        print(f"{name}, whole: {_outcome(line)}", flush=True)
        totals[name] = Counter[str]()
        for site, wait in _sites(line).items():
            totals[name][outcome := _outcome(line, "--drop", site)] += 1
            print(f"  without {wait} at {site}: {outcome}", flush=True)
    print(f"\n{'':<20}" + "".join(f"{outcome:>9}" for outcome in OUTCOMES))
    for name, counts in totals.items():
        print(f"{name:<20}" + "".join(f"{counts[outcome]:>9}" for outcome in OUTCOMES))


def _sites(line: str) -> dict[str, str]:
    listing = run_app(line.split(), "--drop", "list").stderr
    return dict(re.findall(r"^drop_wait: (\S+):\d+ (hip\w+)$", listing, re.MULTILINE))


def _outcome(line: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        record_app(line, capture := Path(folder, "capture"), *options, recording=["--watch-host"])
        found = {finding.severity.value for finding in hipscope.check(capture).findings if finding.rule in RACES}
    return next((outcome for outcome in OUTCOMES if outcome in found), NOTHING)
