"""A report in each output format. Each module has `render(run, report) -> str`."""

import importlib

import click

from tracer.findings import Report
from tracer.run import Run


def print_report(run: Run, report: Report, format_: str, *, err: bool = False) -> None:
    click.echo(importlib.import_module(f"{__name__}.{format_}").render(run, report), err=err)
