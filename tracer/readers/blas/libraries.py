"""Reads the logs of rocBLAS, rocSOLVER and hipBLASLt. Each line stands alone, so nothing is held back."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.strings import after, before, between
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.tables.gemm import BLAS_LINES
from hipscope.tracer.tables.shows import Shows

_TEXT = pl.col("text")
_HIPBLASLT = r"^\[[^\]]+\]\[HIPBLASLT\]\[\d+\]"
# Old releases do not end a line with the atomics mode.
_ROCBLAS_TRACE = r"^rocblas_(?:\w+,(?:\S+,)?atomics_\w+|[a-z]*gemm\w*,[NTC],\S+|set_stream,\w+|\w+_handle)$"
_NO_FORM = -1
_PRECISIONS = {"f16_r": "h", "bf16_r": "bf", "f32_r": "s", "f64_r": "d", "f32_c": "c", "f64_c": "z"}


def _bench_name(domain: str) -> pl.Expr:
    """`-f dot -r f32_r` is `rocblas_sdot`. The `_ex` functions have no `-r`."""
    letter = between(_TEXT, " -r ", " ").replace(_PRECISIONS).fill_null("")
    function = between(_TEXT, " -f ", " ")
    name = pl.when(function.str.starts_with("iam")).then("i" + letter + function.str.slice(1))
    return f"{domain}_" + name.otherwise(letter + function)


@dataclass(frozen=True)
class _Form:
    domain: str
    form: str
    pattern: str
    name: pl.Expr
    args: pl.Expr


def _forms() -> tuple[_Form, ...]:
    """The first whose pattern fits a line reads it."""
    flags, matmul = after(_TEXT, "-bench "), pl.lit("rocblaslt_matmul")
    function, keys = _TEXT.str.splitn("][", 5).struct[4].str.splitn("]", 2).struct[0], after(_TEXT, "] ")
    profile = after(_TEXT, "{ ").str.strip_suffix(" }")
    return (
        _Form("rocblas", "internal", r"^rocblas_internal,", between(_TEXT, ",", ","), after(after(_TEXT, ","), ",")),
        _Form("rocblas", "trace", _ROCBLAS_TRACE, before(_TEXT, ","), after(_TEXT, ",")),
        _Form("rocblas", "bench", r"^(?:\./)?rocblas-bench -f \w", _bench_name("rocblas"), flags),
        _Form("rocblas", "profile", r'^- \{ rocblas_function: "', between(_TEXT, '"', '"'), profile),
        _Form(
            "rocsolver", "trace", r"^-+ ENTER \w+ trace tree", between(_TEXT, "ENTER ", " "), pl.lit(None, pl.String)
        ),
        _Form("rocsolver", "bench", r"^(?:\./)?rocsolver-bench -f \w", _bench_name("rocsolver"), flags),
        _Form("hipblaslt", "trace", _HIPBLASLT + r"\[Trace\]\[\w+\]", function, keys),
        _Form("hipblaslt", "api", _HIPBLASLT + r"\[Api\]\[\w+\]", function, keys),
        _Form("hipblaslt", "bench", r"^(?:\./)?hipblaslt-bench --api_method ", matmul, flags),
        _Form("hipblaslt", "profile", r"^- \{ ?function: matmul, ", matmul, profile),
    )


# Understood, and of no use to a rule.
_CHATTER = "|".join(
    (
        # hipBLASLt reports each solution that it passes over as an error, after the predicates that it failed.
        _HIPBLASLT + r"\[(?:Info\]|Hints\]|Error\]\[isSolutionSupported\])",
        r"^\w+ \((?:\(\(prob|The supported |\)$)|^\}: [01]$",
        r"^-+ (?:EXIT \w+ trace tree|PROFILE) -+$|^\s*roc(?:solver|blas)_\w+ \(\w+: .*\)$",
        r"^\w+: Calls: \d+, Total Time: |^ROCSOLVER LOG FILE$|^roc(?:SOLVER|BLAS) Version: ",
    )
)


class LibraryReader:
    signature = "|".join(
        (
            _ROCBLAS_TRACE,
            _HIPBLASLT,
            r"^(?:\./)?(?:roc(?:blas|solver)-bench -f|hipblaslt-bench --api_method) ",
            r"^- \{ ?(?:rocblas_function: |function: matmul, )|^-+ ENTER rocsolver_|^ROCSOLVER LOG FILE$",
        )
    )

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._forms = _forms()

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        fitting = (pl.when(_TEXT.str.contains(form.pattern)).then(index) for index, form in enumerate(self._forms))
        chatter = pl.when(_TEXT.str.contains(_CHATTER)).then(_NO_FORM)
        # A number at the end of a torn line may have lost digits.
        is_whole = ~pl.col("torn") | _TEXT.str.contains(r"(?:_allowed|\}|--iters \d+)$")
        which = lines.select(pl.when(is_whole).then(pl.coalesce(*fitting, chatter))).to_series()
        found = [
            lines.lazy()
            .filter(which == index)
            .select(
                *("id", "line", "process"),
                domain=pl.lit(self._forms[index].domain),
                form=pl.lit(self._forms[index].form),
                name=self._forms[index].name,
                args=self._forms[index].args,
            )
            for index in which.drop_nulls().unique()
            if index != _NO_FORM
        ]
        if found:
            rows = pl.concat(found).sort("id").collect()
            self._source.add(BLAS_LINES, rows)
            self._source.declare(rows["process"].unique(), Shows.LIBRARY_CALLS)
        return lines.filter(which.is_null())

    def finish(self) -> None:
        pass
