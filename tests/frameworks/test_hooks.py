"""How hooks start and fail, with stand-ins for the frameworks."""

import pytest

import hipscope

pytestmark = pytest.mark.usefixtures("small_input_engine")

CUPY = """
import threading
from types import SimpleNamespace
import numpy  # as every framework does, it loads an extension module

__version__ = "VERSION"
local, addresses = threading.local(), iter(range(4096, 1 << 20, 4096))
cuda = SimpleNamespace(
    get_current_stream=lambda: stream,
    memory_hook=SimpleNamespace(get_memory_hooks=lambda: vars(local).setdefault("hooks", {})),
)
stream = SimpleNamespace(ptr=0)

def tell(event, **block):
    for hook in cuda.memory_hook.get_memory_hooks().values():
        getattr(hook, event)(device_id=0, **block)

class ndarray:
    data = dtype = None

    def __new__(cls, *arguments):
        array = object.__new__(cls)
        array._init(*arguments)
        return array

    def _init(self, shape, dtype):
        self.shape, self.dtype, address = shape, numpy.dtype(dtype), next(addresses)
        tell("malloc_preprocess", size=64)
        tell("malloc_postprocess", mem_size=512, mem_ptr=address, size=64)
        self.data = address

    def __del__(self):
        tell("free_preprocess", mem_ptr=self.data)
"""
RECORD_SOMETHING = "import hipscope; hipscope.take_block(1 << 30, 8, allocator='other')\n"
TWO_ARRAYS = "import cupy\nfirst = cupy.ndarray((2, 8), 'f')\nBETWEEN\nprint(cupy.ndarray((8,), 'd').shape)\n"


@pytest.fixture
def cupy(tmp_path):
    def install(version="14.1.0"):
        (tmp_path / "cupy.py").write_text(CUPY.replace("VERSION", version))

    return install


def blocks_in(folder):
    query = "SELECT dtype, shape, size_bytes, site, destroyed IS NULL FROM allocations WHERE allocator = 'CuPy'"
    return [(*row[:3], row[3].rpartition("/")[2], row[4]) for row in hipscope.open(folder).query(query).rows()]


def problems_in(folder):
    return [problem.partition(": ")[2] for problem in hipscope.check(folder).problems]


def test_blocks_have_their_arrays_in_every_thread(cupy, python):
    cupy()
    _, folder = python(
        "import cupy, os, _thread, threading\n"
        "kept, done = [cupy.ndarray((2, 8), 'f')], threading.Event()\n"
        "_thread.start_new_thread(lambda: (kept.append(cupy.ndarray((), 'i1')), done.set()), ())\n"
        "done.wait()\n"
        "thread = threading.Thread(target=kept.pop)\n"
        "thread.start(), thread.join(), os._exit(0)"
    )
    assert [(*block[:3], block[4]) for block in blocks_in(folder)] == [
        ("float32", "[2, 8]", 64, True),
        ("int8", "[]", 64, False),
    ]


def test_the_interpreter_stays_the_programs_own(cupy, python, tmp_path):
    cupy()
    (tmp_path / "sitecustomize.py").write_text("print('their own')")
    printed, folder = python(
        "import os, sys\nbefore = sys.path[:], sys.meta_path[:]\nimport cupy\ncupy.ndarray((1,), 'f')\n"
        "print(before == (sys.path, sys.meta_path), os.environ['PYTHONPATH'],"
        " type(cupy.__spec__) is type(os.__spec__))\n"
        "print({'hipscope', 'polars', 'torch', 'jax', 'triton'} & set(sys.modules))",
        PYTHONPATH=str(tmp_path),
    )
    assert printed == f"their own\nTrue {tmp_path} True\nset()\n"
    assert len(blocks_in(folder)) == 1


def test_an_unknown_version_is_left_alone(cupy, python):
    cupy("15.0.0rc1")
    printed, folder = python(TWO_ARRAYS.replace("BETWEEN", RECORD_SOMETHING))
    assert (printed, blocks_in(folder)) == ("(8,)\n", [])
    (problem,) = problems_in(folder)
    assert problem.startswith("The hook for cupy is off, because it does not know version 15.0.0rc1.")


def test_a_hook_that_fails_later_withdraws_its_blocks(cupy, python):
    cupy()
    printed, folder = python(TWO_ARRAYS.replace("BETWEEN", "del cupy.stream.ptr\ncupy.ndarray((1,), 'f')"))
    assert (printed, blocks_in(folder)) == ("(8,)\n", [])
    (problem,) = problems_in(folder)
    assert problem.startswith("The hook for cupy is off, because it met AttributeError")


def test_a_framework_that_has_changed_is_left_alone(python, tmp_path):
    (tmp_path / "triton.py").write_text("import numpy\n__version__ = '3.99'")
    (problem,) = problems_in(python(f"import triton\n{RECORD_SOMETHING}")[1])
    assert "triton is off, because it met AttributeError: module 'triton' has no attribute 'compiler'" in problem


def test_an_import_that_fails_is_the_programs_to_handle(python, tmp_path):
    (tmp_path / "jax.py").write_text("import numpy\nraise ImportError('no plugin')")
    printed, folder = python(f"try: import jax\nexcept ImportError as error: print(error)\n{RECORD_SOMETHING}")
    assert (printed, problems_in(folder)) == ("no plugin\n", [])


def test_hooks_can_be_switched_off(cupy, python):
    cupy()
    _, folder = python(TWO_ARRAYS.replace("BETWEEN", RECORD_SOMETHING), HIPSCOPE_HOOKS="")
    assert blocks_in(folder) == problems_in(folder) == []
