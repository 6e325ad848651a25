"""A file of findings that are accepted for now, so that only new ones fail a build."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Finding, Identity, Severity, fingerprint, identity
from hipscope.tracer.storage.atomic import explaining_failed_write, replacing

_VERSION_KEY, _VERSION = "hipscope_baseline", 1


class Entry(NamedTuple):
    """One accepted finding."""

    fingerprint: str
    severity: Severity
    title: str


def accepted_among(findings: Sequence[Finding], baseline: Sequence[Entry]) -> set[Identity]:
    """The merged and ranked `findings` that the baseline has. An entry accepts one, and none that is worse.

    Causes that differ only in their source line share a fingerprint. If there are more than before, only a title can
    tell which are the old ones.
    """
    unused: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(baseline, key=lambda entry: entry.severity.weight):
        unused[entry.fingerprint].append(entry)
    entered = {key: len(entries) for key, entries in unused.items()}
    alike = Counter(one.fingerprint for one in findings)
    namesakes = Counter((one.fingerprint, one.title) for one in findings)
    accepted: set[Identity] = set()

    def accept(finding: Finding, fingerprints: Iterable[str], title: str | None = None) -> None:
        for entry in (entry for key in fingerprints for entry in unused[key]):
            if finding.severity.weight <= entry.severity.weight and title in (None, entry.title):
                unused[entry.fingerprint].remove(entry)
                accepted.add(identity(finding))
                return

    for one in findings:
        if alike[one.fingerprint] <= entered.get(one.fingerprint, 0):
            accept(one, [one.fingerprint])
        elif namesakes[one.fingerprint, one.title] == 1:
            accept(one, [one.fingerprint], one.title)
    for by_title in (True, False):
        for one in findings:
            if identity(one) not in accepted:
                former = (fingerprint(one.former_rule or one.rule, key) for key in one.former_keys)
                accept(one, former, one.title if by_title else None)
    return accepted


def read_baseline(path: Path) -> list[Entry]:
    try:
        document = json.loads(path.read_bytes())
        if document[_VERSION_KEY] > _VERSION:
            raise HipscopeError(f"The baseline {path} is from a newer hipscope. Upgrade hipscope.")
        return [
            Entry(str(one["fingerprint"]), Severity(one["severity"]), one.get("title")) for one in document["findings"]
        ]
    except OSError as error:
        raise HipscopeError(
            f"Cannot read the baseline {path}: {error.strerror}. To make it, pass --write-baseline {path}"
        ) from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise HipscopeError(
            f"{path} is not a hipscope baseline, or is damaged ({type(error).__name__}: {error}). "
            "Name another file, or delete this one and make it again with --write-baseline."
        ) from error


def require_replaceable(path: Path) -> None:
    """`--write-baseline *.log` must not cost the user a log."""
    if path.exists() and not path.is_file():
        raise HipscopeError(f"{path} is not a file. Give --write-baseline a file's name.")
    if path.exists() and path.stat().st_size:
        read_baseline(path)


def write_baseline(path: Path, findings: Iterable[Finding]) -> None:
    """Sorted, so that it diffs well. The rule and title are for whoever reviews it."""
    entries = sorted((one.rule, one.fingerprint, one.severity.value, one.title) for one in findings)
    keys = ("rule", "fingerprint", "severity", "title")
    document = {_VERSION_KEY: _VERSION, "findings": [dict(zip(keys, entry, strict=True)) for entry in entries]}
    with explaining_failed_write(path), replacing(path) as draft:
        draft.write_text(json.dumps(document, indent=1) + "\n")
