"""The digests and statistics of native/tallies.c against numpy, with each instruction set that this machine has."""

import ctypes
import subprocess

import numpy as np
import pytest

from hipscope.tracer.agent.library import FLAGS, SOURCES
from hipscope.tracer.rocm.elements import FLOAT_BYTES

SOURCE = """
int most; /* of plain, AVX2 and AVX-512 */
#define __builtin_cpu_supports(name) (most >= (sizeof name > sizeof "avx2" ? 2 : 1) && __builtin_cpu_supports(name))
#include "tallies.c"
EXPORT void add(struct tally *tally, int element, const void *data, size_t size, int level)
{
    most = level;
    add_to_tally(tally, element, data, size);
}
"""
WORDS = ("digest", "nans", "infinities", "zeros", "finite", "size_bytes", "first_nan_byte")


class Tally(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in WORDS),
        *((name, ctypes.c_double) for name in ("minimum", "maximum", "squares")),
        *((name, ctypes.c_uint64) for name in ("parts", "part_count")),
    )


@pytest.fixture(scope="module")
def tally(compiler, tmp_path_factory):
    path = tmp_path_factory.mktemp("tallies") / "tallies.so"
    command = [compiler, *FLAGS, "-D_GNU_SOURCE=", f"-I{SOURCES}", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=SOURCE.encode(), check=True)
    add = ctypes.CDLL(str(path)).add

    def tally(data, element=None, level=2):
        result, number = Tally(), [None, *FLOAT_BYTES].index(element)
        add(ctypes.byref(result), number, data.tobytes(), ctypes.c_size_t(data.nbytes), level)
        return result

    return tally


def decoded(bits, element):
    if element in ("f64", "f32", "f16"):
        return bits.view(f"f{bits.itemsize}").astype(float)
    if element == "bf16":
        return (bits.astype("u4") << 16).view("f4").astype(float)
    width, bias = (2, 15) if element.startswith("b") else (3, 7)
    is_fnuz, magnitude = element.endswith("fnuz"), bits.astype(int) & 0x7F
    exponent, fraction = magnitude >> width, magnitude % 2**width / 2**width
    numbers = ((exponent > 0) + fraction) * 2.0 ** (exponent.clip(1) - bias - is_fnuz)
    if element == "bf8":
        numbers[magnitude == 0x7C] = np.inf
    numbers[bits == 0x80 if is_fnuz else magnitude > (0x7C if element == "bf8" else 0x7E)] = np.nan
    return np.where(bits & 0x80, -numbers, numbers)


def samples(element):
    """Stretches of any bits, of finite numbers, of a narrow range, and of one value."""
    random, size = np.random.default_rng(7), FLOAT_BYTES[element]
    pool = np.frombuffer(random.bytes(size << 14), f"u{size}")
    if element == "f64":  # whose squares stay finite
        pool = np.concatenate([decoded(pool.view("u4"), "f32"), [np.inf, -np.inf, 0.0, -0.0]]).view("u8")
    numbers = decoded(pool, element)
    finite = pool[np.argsort(numbers)][np.isfinite(np.sort(numbers))]
    for _ in range(40):
        start = random.integers(len(finite))
        kinds = (pool, finite, finite[start : start + 200], np.append(finite[start:][:9], pool[:1] * 0))
        kinds += (pool[np.isnan(numbers)][:1],)
        lengths = random.choice([1, 7, 64, 1000, 16384 // size, 20000], random.integers(1, 4))
        yield np.concatenate([random.choice(kinds[random.integers(len(kinds))], length) for length in lengths])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("element", FLOAT_BYTES)
def test_the_statistics_are_numpys(tally, element):
    for bits in samples(element):
        numbers = decoded(bits, element)
        finite, is_nan = numbers[np.isfinite(numbers)], np.isnan(numbers)
        for found in (tally(bits, element, level) for level in range(3)):
            assert (found.nans, found.infinities) == (is_nan.sum(), np.isinf(numbers).sum())
            assert (found.zeros, found.first_nan_byte) == ((finite == 0).sum(), is_nan.argmax() * bits.itemsize)
            assert not len(finite) or (found.minimum, found.maximum) == (finite.min(), finite.max())
            assert found.squares == pytest.approx((finite**2).sum(), rel=2e-5, abs=0)
            assert found.digest == tally(bits).digest


def test_a_flipped_bit_or_a_swap_changes_the_digest(tally):
    random = np.random.default_rng(7)
    for data in (np.zeros(2500, "u2"), np.arange(2500, dtype="u2"), random.normal(size=2500).astype("f2").view("u2")):
        variants = {data.tobytes(): data}
        for _ in range(300):
            flipped, swapped, pair = data.copy(), data.copy(), random.choice(len(data), 2)
            flipped[pair] ^= 1 << int(random.integers(16))
            swapped[pair] = data[pair[::-1]]
            variants |= {one.tobytes(): one for one in (flipped, swapped)}
        assert len({tally(one).digest for one in variants.values()}) == len(variants)
