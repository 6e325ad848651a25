"""Finds our own rules, and picks among rules by id."""

import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources

from hipscope.tracer import rules as package
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.rules.rule import Rule


@cache
def builtin_rules() -> tuple[Rule, ...]:
    names = (module.name for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."))
    return in_report_order(filter(None, (getattr(importlib.import_module(name), "RULE", None) for name in names)))


def example_of(rule: Rule) -> str | None:
    """A faulty example and its repair, in Markdown. A plugin's rule has none."""
    file = resources.files(package) / "examples" / f"{rule.id}.md"
    return file.read_text("utf-8").strip() if file.is_file() else None


def in_report_order(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(sorted(rules, key=lambda rule: (rule.rank, rule.id)))


def rule_named(rule_id: str, rules: Sequence[Rule]) -> Rule:
    for rule in rules:
        if rule.id == rule_id:
            return rule
    raise _no_such_rule(rule_id, rules)


def is_among(rule_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(rule_id, pattern) for pattern in patterns)


def require_rules(patterns: Iterable[str], rules: Sequence[Rule]) -> None:
    """A misspelled id would otherwise check nothing, and pass."""
    for pattern in patterns:
        if not any(is_among(rule.id, [pattern]) for rule in rules):
            raise _no_such_rule(pattern, rules)


def _no_such_rule(rule_id: str, rules: Sequence[Rule]) -> HipscopeError:
    from difflib import get_close_matches

    known = [rule.id for rule in rules]
    close = [one for one in known if rule_id in one.split("-")] or get_close_matches(rule_id, known, 1)
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    return HipscopeError(f"There is no rule {rule_id!r}.{guess} `hipscope rules` lists them.")
