"""Pins what other people's scripts rely on. surface.txt only ever grows.

To list the present surface: python -m tests.scripting.test_surface
"""

import dataclasses
import enum
import inspect
import json
from functools import cache
from pathlib import Path

import click

import hipscope
from hipscope.tracer.api.plugins import GROUP
from hipscope.tracer.check.registry import builtin_rules
from hipscope.tracer.check.settings.file import EXPECT_KEYS, KEYS
from hipscope.tracer.diff import Difference, Omission, compare
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import TABLES
from hipscope.tracer.summary.overview import summarise
from hipscope.views import comparison
from hipscope.views.cli import cli
from hipscope.views.reports import rendered
from tests.scripting.test_formats import GRID, REPORT
from tests.support import CAPTURES

PROMISED = Path(__file__).with_name("surface.txt")
INTERNAL = {
    "Finding.picture",
    "Finding.explains",
    "Finding.former_keys",
    "Finding.former_rule",
    "Finding.explained_with",
    "Finding.unless_told",
    "Report.about",
    "Report.fail_on",
}


def commands():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"command {name}"
        for option in cli.get_command(context, name).params:
            if isinstance(option, click.Option) and not option.hidden:
                for flag in (*option.opts, *option.secondary_opts):
                    yield f"command {name} {flag}"
                    yield from (f"command {name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))


def keys(value, path):
    if isinstance(value, list):
        yield from keys(value[0], f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            if inner and key != "baselined":
                yield from keys(inner, f"{path}.{key}")


def diff_and_summary_keys():
    run = open_run([CAPTURES / "healthy"])
    compared = compare(run, run)
    with_one_of_each = dataclasses.replace(
        compared,
        differences=(Difference("", "", "", "", 1, 0, None, None),),
        not_compared=(Omission("", "", 1),),
        times=compared.times.clear(1),
    )
    yield from keys(json.loads(comparison.as_json(with_one_of_each)), "json diff")
    for name, table in vars(summarise(run)).items():
        yield from (f"json summary.{name}[].{column}" for column in table.columns)


def python_names():
    for name in hipscope.__all__:
        thing = getattr(hipscope, name)
        yield from named(name, thing)
        if inspect.isclass(thing) and issubclass(thing, enum.Enum):
            yield from (f"{name}.{member.name}" for member in thing)
        elif inspect.isclass(thing):
            fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
            for member in dict.fromkeys([*fields, *vars(thing)]):
                if not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
                    yield from named(f"{name}.{member}", getattr(thing, member, None))


def named(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from (f"{name}({parameter})" for parameter in inspect.signature(thing).parameters if parameter != "self")


@cache
def surface():
    process, suspect = hipscope.ProcessName(0, 0, 1, "run.log"), hipscope.Suspect(0, "")
    report = dataclasses.replace(REPORT, findings=(GRID,), processes=(process,), suspect=suspect)
    return {
        *commands(),
        *keys(json.loads(rendered(report, "json")), "json check"),
        *diff_and_summary_keys(),
        *(f"rule {rule.id}" for rule in builtin_rules()),
        *(f"setting {key}" for key in (*KEYS, *(f"expect.{key}" for key in EXPECT_KEYS))),
        *(f"column {name}.{column.name}" for name, table in TABLES.items() for column in table.public_columns),
        *(f"python {name}" for name in python_names()),
        f"entry-point {GROUP}",
    }


def test_nothing_promised_is_gone():
    assert sorted(set(PROMISED.read_text().splitlines()) - surface()) == []


def test_nothing_is_promised_by_accident():
    new = sorted(surface() - set(PROMISED.read_text().splitlines()))
    assert not new, f"If these are meant to stay for good, add them to {PROMISED.name}:\n" + "\n".join(new)


def test_the_package_exports_nothing_else():
    assert {name for name in dir(hipscope) if not name.startswith("_")} == set(hipscope.__all__)


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
