"""One error for whatever a damaged file makes a library raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from hipscope.tracer.rocm.code.kernel import UnreadableCode


@contextmanager
def reading(what: str) -> Iterator[None]:
    """pyelftools trusts its input, and fails on a bad one with errors of any type."""
    try:
        yield
    except UnreadableCode:
        raise
    except Exception as error:
        raise UnreadableCode(f"{what} is damaged") from error
