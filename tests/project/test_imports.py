"""Which package may use which, and what starting up may cost."""

import ast
import subprocess
import sys

import pytest

from tests.support import CAPTURES, ROOT

# Each layer may import those before it, and none after.
LAYERS = ("hip", "tables", "storage", "readers", "link", "model", "rules")
TEXT_HELPER = "tracer.hip.signatures"  # takes kernel names apart, for any layer
LINUX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}


def imports_of(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(ROOT), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path.relative_to(ROOT), node.module


def uses(folder, *packages):
    return [
        f"{path}: {name}"
        for path, name in imports_of(folder)
        if f"{name}.".startswith(tuple(f"{p}." for p in packages))
    ]


def loaded_by(*arguments):
    script = "import sys, views.cli; views.cli.main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(result.stderr.split())


def test_the_tracer_knows_no_presentation():
    assert uses("tracer", "views", "hipscope", "textual", "rich", "click") == []


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_data_flows_one_way(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    assert uses(f"tracer/{layer}", *(f"tracer.{name}" for name in later)) == []


def test_the_product_does_not_use_the_tests():
    assert [use for folder in ("hipscope", "tracer", "views") for use in uses(folder, "tests", "benchmarks")] == []


def test_help_loads_no_heavy_library():
    assert loaded_by("--help") & {"polars", "pyarrow", "textual"} == set()


def test_check_loads_no_user_interface():
    assert loaded_by("check", CAPTURES / "healthy") & {"textual", "rich", "pyarrow"} == set()


def test_only_recording_needs_linux():
    users = [use for folder in ("hipscope", "tracer", "views") for use in uses(folder, *LINUX_ONLY)]
    assert [use for use in users if not use.startswith(("tracer/agent/", "views/cli/record.py"))] == []


@pytest.mark.parametrize("command", ["check", "summary"])
def test_offline_commands_load_no_recorder(command):
    loaded = {name for name in loaded_by(command, CAPTURES / "healthy") if name.startswith("tracer.agent.")}
    assert loaded <= {"tracer.agent.pending"}  # which only reads a file that a killed recording left
