"""The queries that were run, kept from one session to the next."""

import json
from contextlib import suppress
from pathlib import Path

import platformdirs

_LONGEST = 200


def _path() -> Path:
    return platformdirs.user_state_path("hipscope") / "sql-history.jsonl"


def past_queries() -> list[str]:
    """The oldest first. A history that cannot be read or written is no reason to stop, so it is passed over."""
    found: dict[str, None] = {}
    with suppress(OSError):
        for line in _path().read_text("utf-8", "replace").splitlines():
            with suppress(ValueError):
                if isinstance(sql := json.loads(line), str):
                    found.pop(sql, None)
                    found[sql] = None
    return list(found)[-_LONGEST:]


def remember(sql: str) -> None:
    """Appends, so that two explorers do not lose each other's queries."""
    with suppress(OSError):
        _path().parent.mkdir(parents=True, exist_ok=True)
        with _path().open("a", encoding="utf-8") as file:
            file.write(json.dumps(sql) + "\n")
