"""Finds the rules: our own, and those that installed packages add."""

import importlib
import pkgutil
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

import tracer.rules
from tracer.errors import HipscopeError
from tracer.rules.plugins import plugin_rules
from tracer.rules.rule import Rule


@cache
def builtin_rules() -> tuple[Rule, ...]:
    """By rank."""
    names = (module.name for module in pkgutil.iter_modules(tracer.rules.__path__, "tracer.rules."))
    found = (getattr(importlib.import_module(name), "RULE", None) for name in names)
    return tuple(sorted(filter(None, found), key=lambda rule: (rule.rank, rule.id)))


@cache
def all_rules() -> tuple[Rule, ...]:
    """By rank."""
    plugins = plugin_rules(taken={rule.id for rule in builtin_rules()})
    return tuple(sorted([*builtin_rules(), *plugins], key=lambda rule: (rule.rank, rule.id)))


def rule_named(rule_id: str) -> Rule:
    for rule in all_rules():
        if rule.id == rule_id:
            return rule
    raise _no_such_rule(rule_id)


def is_among(rule_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(rule_id, pattern) for pattern in patterns)


def require_rules(patterns: Iterable[str]) -> None:
    """A misspelled id would otherwise check nothing, and pass."""
    for pattern in patterns:
        if not any(is_among(rule.id, [pattern]) for rule in all_rules()):
            raise _no_such_rule(pattern)


def _no_such_rule(rule_id: str) -> HipscopeError:
    from difflib import get_close_matches

    known = [rule.id for rule in all_rules()]
    close = [one for one in known if rule_id in one.split("-")] or get_close_matches(rule_id, known, 1)
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    return HipscopeError(f"There is no rule {rule_id!r}.{guess} `hipscope rules` lists them.")
