"""The prefixes that launchers, containers and CI put before each line, and the process that they name."""

import polars as pl

_TORCHRUN = r"\[[A-Za-z_]+\d+\]:"
_OPEN_MPI = r"\[[\w.@-]+,\d+\](?:\[[\w.-]+:\w+\])?<std(?:err|out)>: ?"  # release 5 may name the host
_MPICH = r"\[\d+\] "
_SRUN = r" *\d+: "
_RAY_OR_VLLM = r"\([A-Za-z_][^()]* pid=\d+[^()]*\) "
_COMPOSE = r"[A-Za-z][\w.-]*[-_]\d+ +\| "
_POD = r"\[pod/[^\]]+\] "
_SYSLOG_TIME = r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)? "
_SYSLOG_UNIT = r"\S+ [^\s\[]+\[\d+\]: "
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d) (?:std(?:err|out) [FP] )?"
_GITHUB_STEP = r"[^\t]+\t[^\t]+\t" + _TIME
_QUOTE = r"> ?"

_NAMING = (_TORCHRUN, _OPEN_MPI, _MPICH, _RAY_OR_VLLM, _COMPOSE, _POD, _SRUN)
_ANONYMOUS = (_GITHUB_STEP, _TIME, _QUOTE)
WRAPPERS = rf"(?:{'|'.join((*_ANONYMOUS, f'(?:{_SYSLOG_TIME}|{_TIME}){_SYSLOG_UNIT}', *_NAMING))})+"
_WHEN = rf"{_GITHUB_STEP}|{_TIME}|{_SYSLOG_TIME}|^(?:{_QUOTE})+|<std(?:err|out)>"
PYTORCH_RANK = r"\[rank(\d+)\]"
"""It is the rank in the job, where a launcher's prefix before it may number the node, or the ranks within it."""
_RANK = r"rank=(\d+)|\[[\w.@-]+,(\d+)\]|\[[A-Za-z_]*(\d+)\]|^(\d+)$"


def unwrap(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Takes the prefixes off `text`, and adds `label`: what of them names a process, or the empty string."""
    prefix = pl.col("text").str.extract(f"^{WRAPPERS}", 0).fill_null("")
    return lines.with_columns(label=prefix).with_columns(
        pl.col("text").str.strip_prefix(pl.col("label")),
        pl.col("label").str.replace_all(_WHEN, "").str.strip_chars(" :|"),
    )


def rank_in(label: pl.Expr) -> pl.Expr:
    """The rank in a launcher's label. A syslog unit's number is a pid, so it does not count."""
    groups = label.str.replace(r"^\S+ [^\s\[]+\[\d+\]", "").str.extract_groups(_RANK)
    return pl.coalesce(label.str.extract(PYTORCH_RANK), groups.struct.unnest()).cast(pl.Int64, strict=False)
