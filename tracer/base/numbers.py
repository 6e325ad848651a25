"""Numbers as ROCm prints them. Text that is not a number gives null."""

import polars as pl


def hexadecimal(digits: pl.Expr) -> pl.Expr:
    """Hex digits with or without `0x`, as a signed 64-bit integer of the same bits."""
    unsigned = digits.str.strip_prefix("0x").str.to_integer(base=16, dtype=pl.UInt64, strict=False)
    return unsigned.reinterpret(signed=True)


def pointer(text: pl.Expr) -> pl.Expr:
    """Reads `0x1f`, `0x0x1f`, `stream:0x1f`, `stream:<null>`, `event:0` and Windows' bare digits."""
    digits = text.str.split(":").list.last().str.strip_chars().str.strip_prefix("0x")
    return pl.when(digits.is_in(["<null>", "(nil)"])).then(0).otherwise(hexadecimal(digits))


def decimal(digits: pl.Expr) -> pl.Expr:
    return digits.cast(pl.Int64, strict=False)


def little_endian(data: pl.Expr) -> pl.Expr:
    """The first 8 bytes of `data`, which is hex digits in memory order with no blanks."""
    raw = data.str.head(16).str.pad_end(16, "0").str.decode("hex", strict=False)
    return raw.bin.reinterpret(dtype=pl.Int64, endianness="little")


def workgroups(items: pl.Expr, block: pl.Expr) -> pl.Expr:
    """Workgroups along an axis, from its work-items. The last group may be partial."""
    return pl.when(block > 0).then((items + block - 1) // block)
