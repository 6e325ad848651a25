"""A rule's page in Markdown, for `explain` and the manual."""

import inspect

from hipscope.tracer.check.registry import example_of
from hipscope.tracer.rules.rule import Rule


def rule_page(rule: Rule) -> str:
    return "\n\n".join(filter(None, [f"# {rule.id}", rule.summary, inspect.cleandoc(rule.doc), example_of(rule)]))
