"""Starts a framework's hook when its import ends. Loaded in the middle of that, so it imports nothing before then."""

from __future__ import annotations

import sys


def hook_once_imported(framework: str) -> None:
    spec = sys.modules[framework].__spec__
    if spec is None or not getattr(spec, "_initializing", False):
        return _hook(framework)
    plain = type(spec)

    def set_attribute(own: object, name: str, value: object) -> None:
        object.__setattr__(own, name, value)
        if name == "_initializing" and not value:
            own.__class__ = plain
            _hook(framework)

    spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute})
    return None


def _hook(framework: str) -> None:
    from importlib import import_module

    from .recorder import check_version, reporting_failure

    if module := sys.modules.get(framework):  # or its import has failed
        with reporting_failure(framework):
            hook = import_module(f".{framework}", __package__)
            check_version(module.__version__, hook.VERSIONS)
            hook.install(module)
