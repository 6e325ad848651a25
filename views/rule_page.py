"""A rule's page in Markdown, for `explain` and the manual."""

import inspect

from hipscope.tracer.rules.rule import Rule


def rule_page(rule: Rule) -> str:
    return f"# {rule.id}\n\n{rule.summary}\n\n{inspect.cleandoc(rule.doc)}"
