"""A report in each output format. The module of each has `render(report) -> str`."""

import importlib
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tracer.findings import Report

FORMATS = ("text", "json", "sarif", "markdown", "junit")


def rendered(report: "Report", format_: str) -> str:
    return str(importlib.import_module(f"{__name__}.{format_}").render(report))


def print_report(_run: object, report: "Report", format_: str, *, err: bool = False) -> None:
    click.echo(rendered(report, format_), err=err)
