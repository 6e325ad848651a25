"""The pictures of a recording, which has kernels' code and call stacks: workloads/kernel_bytes.cpp."""

import subprocess
from contextlib import nullcontext

import pytest

from tests.agent.test_findings import site
from tests.nullgpu.rig import HERE, HIPSCOPE, TIMEOUT_S
from tests.support.explorer import exploring

pytestmark = [pytest.mark.nullgpu, pytest.mark.usefixtures("small_input_engine")]


async def picture_of(explorer, words):
    explorer.session.go(view="findings")
    explorer.session.choose_finding(next(one for one in explorer.session.findings if words in one.explanation))
    return " ".join((await explorer.press("p")).split())


def recording(nullgpu, folder, line, *options):
    command = [HIPSCOPE, "record", "-o", folder / "capture", *options, "--", *nullgpu.command(line)]
    subprocess.run(command, env=nullgpu.variables(), capture_output=True, timeout=TIMEOUT_S)
    return folder / "capture"


async def test_the_hosts_side_of_a_race_is_an_event_with_bytes_and_a_writer(nullgpu, tmp_path):
    async with exploring(recording(nullgpu, tmp_path, "host_races bug", "--watch-host"), size=(160, 42)) as explorer:
        text = await picture_of(explorer, "reads it, without waiting")
        assert "+ hipStreamSynchronize" in text and "─ B host reads" in text and "╳ both" in text
        writer = explorer.session.place.event
        assert "host reads  buf" in (await explorer.press("x", "2")).partition("▌")[2].partition("\n")[0]
        await explorer.press("(")
        assert explorer.session.place.event == writer


async def test_each_kind_of_fault_is_drawn_beside_its_source(nullgpu, tmp_path, monkeypatch):
    capture = recording(nullgpu, tmp_path, "kernel_bytes bug")
    monkeypatch.chdir(HERE / "workloads")
    async with exploring(capture, size=(160, 42)) as explorer:
        text = await picture_of(explorer, "A: rows")
        assert "A writes 256 × 516 bytes from byte 0" in text and "B writes 256 × 512 bytes from byte 512" in text
        assert "╳ both: 1 KiB" in text and "╱╳" in text and "╳╲" in text and "rows 0 to 255" in text
        assert "0, one>>>(matrix, bug" in text and "0, other>>>(matrix + 128" in text and text.count("▶") == 2

        text = await picture_of(explorer, "Workgroup (3, 0, 0) of blur")
        assert "4 bytes past the end" in text and f"▸ kernel {site('kernel_bytes.cpp', 'blur' + chr(39))}" in text
        assert "blur<<<GROUPS" in (await explorer.press("}")).partition("▶")[2].partition("\n")[0]

        (editor := tmp_path / "editor").write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/opened\n')
        editor.chmod(0o755)
        monkeypatch.setenv("VISUAL", f"{editor} --wait")
        monkeypatch.setattr(explorer.app, "suspend", nullcontext)
        await explorer.press("v")
        option, line, file = (tmp_path / "opened").read_text().split()
        assert option == "--wait" and f"{file}:{line[1:]}".endswith(site("kernel_bytes.cpp", "void overrun"))
        monkeypatch.setenv("VISUAL", str(tmp_path / "absent"))
        assert "Set EDITOR" in await explorer.press("v")

        text = await picture_of(explorer, "give work to 16 workgroups in y")
        assert "240 of 256 never run" in text and "╳ left unwritten" in text and "rows 0 to 255" in text

        await explorer.enter("f", "site:members kind:kernel -kernel:rocclr")
        assert "2 of " in explorer.rows[-2] and ".position" in explorer.text and ".count" in explorer.text
