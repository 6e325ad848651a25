"""A file of findings that are accepted for now, so that only new ones fail a build."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tracer.errors import HipscopeError
from tracer.findings import Finding, Severity
from tracer.storage.atomic import explaining_failed_write, replacing

_VERSION_KEY, _VERSION = "hipscope_baseline", 1


def accepted_among(findings: Iterable[Finding], accepted: Mapping[str, Sequence[Severity]]) -> set[str]:
    """The fingerprints of `findings`, which are merged, that are no more and no worse than in the baseline.

    Causes that differ only in their source line share a fingerprint. If there is one more, there is no telling which.
    """
    return {
        fingerprint
        for fingerprint, now in _by_fingerprint((one.fingerprint, one.severity) for one in findings).items()
        if len(now) <= len(before := accepted.get(fingerprint, ()))
        and all(new.weight <= old.weight for new, old in zip(now, before, strict=False))
    }


def _by_fingerprint(entries: Iterable[tuple[str, Severity]]) -> dict[str, list[Severity]]:
    """The most severe first."""
    severities: dict[str, list[Severity]] = {}
    for fingerprint, severity in sorted(entries, key=lambda entry: -entry[1].weight):
        severities.setdefault(fingerprint, []).append(severity)
    return severities


def read_baseline(path: Path) -> dict[str, list[Severity]]:
    try:
        document = json.loads(path.read_bytes())
        if document[_VERSION_KEY] > _VERSION:
            raise HipscopeError(f"The baseline {path} is from a newer hipscope. Upgrade hipscope.")
        return _by_fingerprint((entry["fingerprint"], Severity(entry["severity"])) for entry in document["findings"])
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
