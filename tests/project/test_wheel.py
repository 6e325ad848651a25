import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.support import CAPTURES, ROOT


@pytest.mark.slow
def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())
    sources = {f"hipscope/{path.relative_to(ROOT)}" for path in ROOT.glob("tracer/agent/native/*.[ch]")}
    captures = {f"hipscope/{path.relative_to(ROOT)}" for path in CAPTURES.rglob("*") if path.is_file()}
    assert sources and captures and sources | captures <= held
    assert {name.split("/")[0] for name in held if ".dist-info/" not in name} == {"hipscope"}

    fresh = tmp_path / "fresh"
    venv.create(fresh, symlinks=True)
    subprocess.run([*pip, "--python", fresh, "install", "--no-deps", "--no-compile", wheel], check=True)
    # The dependencies are borrowed. A folder named this way lends no editable install of the checkout.
    (packages,) = fresh.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def output(*arguments):
        return subprocess.check_output([fresh / "bin/hipscope", *arguments], cwd=tmp_path, text=True)

    assert "## Repair" in output("explain", "stream-race")
    assert output("--version") == f"hipscope {wheel.name.split('-')[1]}\n"
    assert str(packages) in output("demo", "--list")
    assert "error[grid-mismatch]" in output("demo")
