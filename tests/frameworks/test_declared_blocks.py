"""hipscope.h, and the same three functions in Python."""

import random
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import hipscope
from tests.nullgpu.rig import HIPSCOPE
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("small_input_engine")


@pytest.mark.parametrize(("compiler", "language"), [("cc", ["-xc", "-std=c99"]), ("c++", ["-xc++", "-std=c++11"])])
def test_the_header_does_nothing_unless_recorded(compiler, language, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    calls = 'hipscope_take_block("", 1, 0, "p"); hipscope_name_buffer("", "n"); hipscope_drop_block("");'
    source = f'#include "hipscope.h"\nint main(void) {{ {calls} return dlerror() != 0; }}\n'
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT / 'hipscope'}"]
    subprocess.run([compiler, *language, *strict, "-", "-o", tmp_path / "p", "-ldl"], input=source.encode(), check=True)
    assert subprocess.run([tmp_path / "p"], capture_output=True).returncode == 0


def test_python_does_nothing_unless_recorded():
    assert hipscope.take_block(4096, 16) is hipscope.name_buffer(4096, "x") is hipscope.drop_block(4096) is None
    with pytest.raises(TypeError, match="a tensor, a CuPy array or an address, not SimpleNamespace"):
        hipscope.name_buffer(SimpleNamespace(), "x")


def test_a_name_stays_text(python):
    _, folder = python(
        "import hipscope, types\n"
        "hipscope.take_block(4096, 16, allocator='mine')\n"
        "hipscope.name_buffer(types.SimpleNamespace(data_ptr=lambda: 4100), 'poids [é]\\n%s')"
    )
    ((name, allocator, site),) = hipscope.open(folder).query("SELECT name, allocator, site FROM allocations").rows()
    assert (name, allocator) == ("poids [é] %s", "mine")
    assert site.endswith("main.py:2")


def test_a_block_lives_until_it_is_dropped_or_overlapped(python):
    choose, lines, blocks = random.Random(7), ["import hipscope"], []
    for _ in range(300):
        address, size = 4096 + 16 * choose.randrange(60), 16 * choose.randint(1, 4)
        is_taken = choose.random() < 0.6
        for block in blocks:
            meets = block[0] < address + size and address < block[0] + block[1]
            block[2] &= not (meets if is_taken else block[0] == address)
        blocks += [[address, size, True]] * is_taken
        lines.append(f"hipscope.take_block({address}, {size})" if is_taken else f"hipscope.drop_block({address})")
    run = hipscope.open(python("\n".join(lines))[1])
    found = run.query("SELECT address, size_bytes, destroyed IS NULL FROM allocations ORDER BY buffer")
    assert list(map(list, found.rows())) == blocks


@pytest.fixture
def own_pool(nullgpu, tmp_path):
    def record(mode):
        command = [HIPSCOPE, "record", "-o", tmp_path / mode, "--", *nullgpu.command(f"own_pool {mode}")]
        subprocess.run(command, env=nullgpu.variables(), capture_output=True)
        return hipscope.open(tmp_path / mode)

    return record


@pytest.mark.nullgpu
def test_a_pool_in_c_has_bounds_and_lifetimes(own_pool):
    findings = {finding.rule: finding for finding in own_pool("bug").check().findings}
    assert set(findings) == {"stream-race", "out-of-bounds"}
    assert "(input from own_pool.cpp:15) is recycled while stream 2" in findings["stream-race"].title
    assert findings["stream-race"].fix.startswith("Make stream 1 wait before the block is dropped at own_pool.cpp:18")
    assert "2 KiB past the end" in findings["out-of-bounds"].title
    assert "(next from own_pool.cpp:15" in findings["out-of-bounds"].explanation


@pytest.mark.nullgpu
def test_its_repaired_twin_is_quiet(own_pool):
    run = own_pool("fixed")
    assert run.check().findings == ()
    named = run.query("SELECT name, parent, stream FROM allocations WHERE name IS NOT NULL ORDER BY buffer")
    assert named.rows() == [("result", None, None), ("input", 1, 1), ("next", 1, 1)]
