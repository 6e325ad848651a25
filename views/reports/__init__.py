"""A report in each output format. The module of each has `render(report) -> str`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hipscope.tracer.base.findings import Report

FORMATS = ("text", "json", "sarif", "markdown", "junit")


def rendered(report: "Report", format_: str) -> str:
    return str(importlib.import_module(f"{__name__}.{format_}").render(report))
