"""Integer arithmetic from a settings file. It is parsed, never run: each node becomes a polars expression."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.errors import HipscopeError

_LONGEST = 300


def _ceil_div(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    return -(-top // bottom)


def _extreme(pick: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Callable[[pl.Expr, pl.Expr], pl.Expr]:
    """polars passes over a null, but the least of a number and an unknown is unknown."""
    return lambda one, other: pl.when(one.is_not_null() & other.is_not_null()).then(pick(one, other))


_OPERATORS: dict[type, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_OF_TWO = {"ceil_div": _ceil_div, "min": _extreme(pl.min_horizontal), "max": _extreme(pl.max_horizontal)}
_ROUNDINGS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {"ceil": _ceil_div, "floor": operator.floordiv}
_ALLOWED = "Use names, whole numbers, + - * // %, ceil(a / b), floor(a / b), ceil_div(a, b), min(a, b) and max(a, b)."


@dataclass(frozen=True)
class Formula:
    text: str
    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Formula":
        text = " ".join(text.split())
        if len(text) > _LONGEST:
            raise HipscopeError(f"A formula may have up to {_LONGEST} characters.")
        names: dict[str, None] = {}
        try:
            _translate(ast.parse(text, mode="eval").body, names)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise HipscopeError(f"{text!r} is not a formula. {_ALLOWED}") from error
        return cls(text, tuple(names))

    @property
    def expression(self) -> pl.Expr:
        """Over columns called `names`. Null where one of them is, or on division by zero."""
        return _translate(ast.parse(self.text, mode="eval").body, {})


def _translate(node: ast.expr, names: dict[str, None]) -> pl.Expr:
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool) and value < 2**63:
            return pl.lit(value, pl.Int64)
        case ast.Name(name):
            names[name] = None
            return pl.col(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_translate(operand, names)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_translate(left, names), _translate(right, names))
        case ast.Call(ast.Name(name), [left, right], []) if name in _OF_TWO:
            return _OF_TWO[name](_translate(left, names), _translate(right, names))
        case ast.Call(ast.Name(name), [ast.BinOp(left, ast.Div(), right)], []) if name in _ROUNDINGS:
            return _ROUNDINGS[name](_translate(left, names), _translate(right, names))
        case ast.BinOp(op=ast.Div()):
            raise HipscopeError(f"{ast.unparse(node)!r} does not say how to round. Write ceil(a / b), or a // b.")
    raise HipscopeError(f"{ast.unparse(node)!r} is not allowed in a formula. {_ALLOWED}")
