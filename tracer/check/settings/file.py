"""Finds and reads `hipscope.toml`, or `[tool.hipscope]` in `pyproject.toml`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hipscope.tracer.base.encodings import encoding_of
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Severity
from hipscope.tracer.check.registry import require_rules
from hipscope.tracer.check.settings import FAIL_ON, Settings
from hipscope.tracer.check.settings.baseline import read_baseline

if TYPE_CHECKING:
    from hipscope.tracer.check.expectations.expectation import Expectation

KEYS = ("select", "ignore", "fail-on", "baseline", "expect")
EXPECT_KEYS = ("kernel", "grid", "args")
_OWN_FILE, _SHARED_FILE = "hipscope.toml", "pyproject.toml"


def read_settings(file: Path | None, defaults: Settings) -> Settings:
    """The settings in `file`, or else in the nearest settings file from the working directory up."""
    for path in [file] if file else _candidates():
        try:
            if (table := _table(path)) is not None:
                return _settings(table, path.parent, defaults)
        except HipscopeError as error:
            raise HipscopeError(f"{path}: {error}") from error
    if file:
        raise HipscopeError(f"{file} has no [tool.hipscope] table. Add one, or name another file.")
    return defaults


def overridden(
    settings: Settings,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    baseline: Path | None = None,
    fail_on: str | None = None,
) -> Settings:
    """`select` replaces the file's choice of rules, what it ignores included. `ignore` adds to it."""
    require_rules([*select, *ignore], settings.rules)
    if fail_on is not None:
        settings = replace(settings, fail_on=_least_severity(fail_on))
    if select:
        settings = replace(settings, select=tuple(select), ignore=())
    return replace(settings, ignore=(*settings.ignore, *ignore), baseline=baseline or settings.baseline)


def with_baseline(settings: Settings) -> Settings:
    return replace(settings, accepted=read_baseline(settings.baseline)) if settings.baseline else settings


def _least_severity(fail_on: str) -> Severity | None:
    if fail_on not in FAIL_ON:
        raise HipscopeError(f"`fail-on` is {fail_on!r}. Choose from: {', '.join(FAIL_ON)}.")
    return FAIL_ON[fail_on]


def _candidates() -> list[Path]:
    try:
        here = Path.cwd()
        paths = (folder / name for folder in (here, *here.parents) for name in (_OWN_FILE, _SHARED_FILE))
        return [path for path in paths if path.is_file()]
    except OSError:  # the working directory is gone, or closed to us
        return []


def _table(path: Path) -> dict[str, Any] | None:
    """None for a `pyproject.toml` that has nothing for us. A fault in such a file is not ours to report."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise HipscopeError(f"Cannot read it: {error.strerror}. Check its name and permissions.") from error
    if path.name == _SHARED_FILE and b"hipscope" not in data:
        return None
    import tomllib

    try:
        document = tomllib.loads(data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        raise HipscopeError("It is not UTF-8, which TOML must be. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise HipscopeError(f"It is not valid TOML: {error}.") from error
    tools = document.get("tool")
    if not isinstance(tools, dict) or "hipscope" not in tools:
        return None if path.name == _SHARED_FILE else document
    if not isinstance(tools["hipscope"], dict):
        raise HipscopeError("`tool.hipscope` must be a table: write [tool.hipscope].")
    if path.name == _OWN_FILE and len(document) > 1:
        raise HipscopeError("Some settings are under [tool.hipscope] and some are not. Keep them together.")
    return tools["hipscope"]


def _settings(table: dict[str, Any], folder: Path, defaults: Settings) -> Settings:
    _require_known(table, KEYS)
    select, ignore = _texts(table, "select"), _texts(table, "ignore")
    if "select" in table and not select:
        raise HipscopeError("`select` is empty, so nothing would be checked. Leave it out to run every rule.")
    require_rules([*select, *ignore], defaults.rules)
    fail_on = _text(table, "fail-on") if "fail-on" in table else "error"
    baseline = _text(table, "baseline")
    entries = table.get("expect", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise HipscopeError("`expect` must be an array of tables: write [[expect]], with two brackets.")
    return Settings(
        select,
        ignore,
        _least_severity(fail_on),
        folder / baseline if baseline else None,
        expectations=tuple(_expectation(entry, number) for number, entry in enumerate(entries, 1)),
        plugins=defaults.plugins,
    )


def _expectation(entry: dict[str, Any], number: int) -> "Expectation":
    from hipscope.tracer.check.expectations.expectation import Expectation
    from hipscope.tracer.check.expectations.formula import Formula

    try:
        _require_known(entry, EXPECT_KEYS)
        if not _text(entry, "kernel") or "grid" not in entry:
            raise HipscopeError('It needs a `kernel` and a `grid`, such as kernel = "scale" and grid = ["arg2", 1, 1].')
        grid = entry["grid"] if isinstance(entry["grid"], list) else [entry["grid"]]
        if not 1 <= len(grid) <= 3 or not all(isinstance(size, str | int) for size in grid):
            raise HipscopeError("`grid` must be one to three formulas or whole numbers, for x, y and z.")
        formulas = tuple(Formula.parse(str(size)) for size in [*grid, 1, 1][:3])
        return Expectation(entry["kernel"], formulas, _texts(entry, "args"))
    except HipscopeError as error:
        raise HipscopeError(f"[[expect]] number {number}: {error}") from error


def _require_known(table: dict[str, Any], keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            from difflib import get_close_matches

            guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(key, keys, 1))
            raise HipscopeError(f"There is no setting `{key}`.{guess} The settings are: {', '.join(keys)}.")


def _text(table: dict[str, Any], key: str) -> str:
    value = table.get(key, "")
    if not isinstance(value, str):
        raise HipscopeError(f"`{key}` must be text in quotes, not {value!r}.")
    return value


def _texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    values = table.get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise HipscopeError(f'`{key}` must be a list of names, such as ["one", "two"], not {values!r}.')
    return tuple(values)
