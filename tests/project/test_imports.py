"""What starting up may cost. Which package may use which is in pyproject.toml, for `lint-imports`."""

import ast
import subprocess
import sys

import pytest

from tests.support import CAPTURES, ROOT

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
    script = "import sys; from hipscope.views import cli; cli.main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(result.stderr.split())


def test_help_loads_no_heavy_library():
    assert loaded_by("--help") & {"polars", "pyarrow", "textual"} == set()


def test_check_loads_no_user_interface():
    assert loaded_by("check", CAPTURES / "healthy") & {"textual", "rich", "pyarrow"} == set()


def test_only_recording_needs_linux():
    users = [use for folder in ("tracer", "views") for use in uses(folder, *LINUX_ONLY)]
    assert [
        use
        for use in users
        if not use.startswith(("tracer/agent/", "tracer/storage/record_files.py", "views/cli/record.py"))
    ] == []


@pytest.mark.parametrize("command", ["check", "summary"])
def test_offline_commands_load_no_recorder(command):
    assert [name for name in loaded_by(command, CAPTURES / "healthy") if ".tracer.agent" in name] == []
