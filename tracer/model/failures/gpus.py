"""Which GPUs a program's output names, and whether the runtime was told that they are others."""

import re
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.notices import is_prose
from hipscope.tracer.rocm.targets import OVERRIDE, is_foreign, named_in, target_of_override, target_of_product
from hipscope.tracer.tables.events import DEVICES

_SETTING = rf"""{OVERRIDE}["']?(?:=|: ?)["']?(\d+\.\d+\.\d+)"""
# ollama asks the driver, and the override changes no product's name.
_TARGET = r"\b(?:compute|gpu_type)=(gfx[0-9a-f]+)"
_PRODUCT = r"(?:Device \d+|Marketing Name|Device(?: name)?): +(?:cuda:\d+ )?((?:AMD )?Radeon[\w ()]{0,40})"
_LISTED = r"^\s*Device (\d+): [\w ()/]+, (gfx[0-9a-f]+)\S* \(0x"
_CURRENT = r"^\s*current device: (\d+), in function"
TELLS_OF_GPUS = "|".join((_SETTING, _TARGET, _LISTED, _PRODUCT, _CURRENT))
_MOST_LINES = 256


@dataclass(frozen=True)
class Gpu:
    name: str
    """Its target or its product name."""
    target: str
    """Its own, or one of the same instruction set."""
    event: int | None


@dataclass(frozen=True)
class Override:
    version: str
    target: str
    event: int | None
    """The line that sets it. A recording says it elsewhere."""
    gpus: tuple[Gpu, ...]
    """Those whose real kind the input gives."""

    @property
    def is_foreign(self) -> bool:
        return bool(self.gpus) and all(is_foreign(self.target, gpu.target) for gpu in self.gpus)


@per_run
def override(run: Run) -> Override | None:
    """The last that the input shows, for the whole run."""
    setting = re.compile(_SETTING)
    stated = [(None, run.about), *(row for row in _lines(run, _SETTING) if not is_prose(row[1], setting))]
    for event, text in reversed(stated):
        if (found := setting.search(text)) and (target := target_of_override(found[1])):
            return Override(found[1], target, event, _gpus(run, target))
    return None


def printed_targets(run: Run) -> list[str]:
    """Of the GPUs as the runtime takes them. llama.cpp lists them, and says which one a failed call was for."""
    listed = {found[1]: found[2] for _, text in _lines(run, _LISTED) if (found := re.search(_LISTED, text))}
    current = [found[1] for _, text in _lines(run, _CURRENT) if (found := re.search(_CURRENT, text))]
    if listed:
        return named_in([listed[number] for number in current if number in listed] or listed.values())
    told = override(run)
    return [told.target] if told else named_in(text for _, text in _lines(run, _TARGET))


def _lines(run: Run, pattern: str) -> list[tuple[int, str]]:
    return messages(run).filter(pl.col("text").str.contains(pattern)).tail(_MOST_LINES).select("id", "text").rows()


def _gpus(run: Run, pretended: str) -> tuple[Gpu, ...]:
    """A target that equals the override may be only its echo, so a product's name then counts for more."""
    recorded = run.recorded(DEVICES).collect()["name"].drop_nulls()
    by_product = [Gpu(name, target, None) for name in recorded if (target := target_of_product(name))]
    by_target = []
    for event, text in _lines(run, f"{_TARGET}|{_PRODUCT}"):
        if found := re.search(_TARGET, text):
            by_target.append(Gpu(found[1], found[1], event))
        elif (found := re.search(_PRODUCT, text)) and (target := target_of_product(found[1])):
            by_product.append(Gpu(found[1].strip(), target, event))
    is_echo = all(gpu.target == pretended for gpu in by_target)
    return tuple((by_product or by_target) if is_echo else by_target)
