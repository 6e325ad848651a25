"""What happens when a rule itself fails: the report says so, and the other rules go on."""

import polars as pl

from hipscope.tracer.base.errors import is_debugging, is_lack_of_memory

CRASHES = (Exception, pl.exceptions.PanicException)


def described(error: BaseException) -> str:
    """For the report. Raises `error` again for someone who is debugging, and for a lack of memory."""
    if is_debugging() or is_lack_of_memory(error):
        raise error
    first_line = str(error).partition("\n")[0][:300].rstrip(".")
    return f"{type(error).__name__}: {first_line}. HIPSCOPE_TRACEBACK=1 shows where."
