"""Finds the rules."""

import importlib
import pkgutil
from functools import cache

import tracer.rules
from tracer.errors import HipscopeError
from tracer.rules.rule import Rule


@cache
def all_rules() -> tuple[Rule, ...]:
    """By rank."""
    names = (module.name for module in pkgutil.iter_modules(tracer.rules.__path__, "tracer.rules."))
    found = (getattr(importlib.import_module(name), "RULE", None) for name in names)
    return tuple(sorted(filter(None, found), key=lambda rule: (rule.rank, rule.id)))


def rule_named(rule_id: str) -> Rule:
    for rule in all_rules():
        if rule.id == rule_id:
            return rule
    raise HipscopeError(f"There is no rule {rule_id!r}. `hipscope rules` lists them.")
