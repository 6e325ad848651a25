"""Presses keys in the explorer and saves its screen as SVG, for the docs. `scripts/screenshots` runs this."""

import asyncio
import os
import re
import sys
from pathlib import Path

from hipscope.views.cli.demo import shipped_captures
from tests.support.explorer import exploring

# By name: the capture, the terminal's size and the keys.
SHOTS = {
    "grid": ("split-k-grid", (150, 32), []),
    "race": ("recycled-block", (150, 32), ["p"]),
    "timeline": ("healthy", (150, 40), ["3", "t", "+", "d", "down", "down", "down", "down"]),
}


async def screenshot(capture, size, keys):
    async with exploring(shipped_captures()[capture], size=size) as explorer:
        await explorer.press(*keys)
        svg = explorer.app.export_screenshot(title=f"hipscope demo {capture}", simplify=True)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    # Rich links a web font, which an <img> may not load. The reader's own monospaced font does as well.
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code,", "DejaVu Sans Mono, Menlo,")


def main(folder):
    os.environ.pop("NO_COLOR", None)
    os.environ["HIPSCOPE_THEME"] = "dark"
    folder.mkdir(exist_ok=True)
    for name, shot in SHOTS.items():
        (folder / f"{name}.svg").write_text(asyncio.run(screenshot(*shot)), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
