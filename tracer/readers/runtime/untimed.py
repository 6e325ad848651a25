"""Gives the runtime's lines a prefix again, where someone has cut their times or their whole prefixes off."""

import polars as pl

from hipscope.tracer.rocm.log_prefix import HEAD, WHO

_TEXT = pl.col("text")
_WITHOUT_TIME = r"^(.*?:[0-5]:(?:[A-Za-z]:)?[^:]*\.[ch]pp *: *[0-9]+ *:)(?: *us:)? *"
_COLOUR = r"(?:\x1b\[[0-9;]*m| )*"
_RETURN = r"_*hip[A-Z]\w+: Returned hip[A-Z]\w+ :"
# The lines that the tables are made of, by how they begin.
_INFORMING = (
    rf"_*hip[A-Z]\w+ \( .*\){_COLOUR}$|{_RETURN}|(?:Graph s|S)hader ?[Nn]ame : |Arg\d+: .*= |[SH]Wq=0x"
    r"|Initi?alizing (?:HSA|runtime) stack|Gfx Major/|Direct Dispatch: |HIP Version: |Pool AllocMem: "
)
_LISTS_TARGETS = r"\S*amdgcn-amd-amdhsa\S* - \["


def with_prefixes(lines: pl.DataFrame) -> pl.DataFrame:
    """`lines` have `text`. They are unchanged if any has a whole prefix, since a line without one is then a piece."""
    text = lines["text"]
    if text.head(1).str.contains(HEAD).any() or text.str.contains(HEAD).any():
        return lines
    if text.str.contains(_WITHOUT_TIME).any():
        return lines.with_columns(_TEXT.str.replace(_WITHOUT_TIME, "${1} 0 us: "))
    start = rf"^ *(?:{WHO})?{_COLOUR}"
    if not text.str.contains(start + rf"(?:{_RETURN}|ShaderName : |{_LISTS_TARGETS})").any():
        return lines
    informs, lists_targets = (_TEXT.str.contains(f"{start}(?:{kind})") for kind in (_INFORMING, _LISTS_TARGETS))
    level = pl.when(informs).then(3).when(lists_targets).then(1)
    return lines.with_columns(text=pl.coalesce(pl.format(":{}::0: 0 us: {}", level, _TEXT), _TEXT))
