"""What happens when a rule itself fails: the report says so, and the other rules go on."""

import polars as pl

from hipscope.tracer.base.errors import is_debugging

CRASHES = (Exception, pl.exceptions.PanicException)


def described(error: BaseException) -> str:
    """For the report. Raises `error` again for someone who is debugging."""
    if is_debugging():
        raise error
    first_line = str(error).partition("\n")[0][:300].rstrip(".")
    return f"{type(error).__name__}: {first_line}. HIPSCOPE_TRACEBACK=1 shows where."
