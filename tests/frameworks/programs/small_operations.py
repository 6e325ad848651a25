"""small_operations.py FRAMEWORK. Prints the CPU microseconds of one of 5,000 small operations, in the median burst.

The bursts are short, so that the thread never spins on a full queue.
"""

import statistics
import sys
import time

BURSTS, OPERATIONS = 100, 50


def of_cupy():
    import cupy

    return cupy.ones(256), lambda x: x + x, lambda _x: cupy.cuda.Device().synchronize()


def of_triton():
    import cupy
    from triton_on_cupy import scale, tensor

    def launch(x):
        scale[(1,)](x, 1, 256, x, 2.0)
        return x

    return tensor(cupy.ones(256, "f")), launch, lambda _x: cupy.cuda.Device().synchronize()


def of_jax():
    import jax

    return jax.numpy.ones(256), lambda x: x + x, jax.block_until_ready


def of_torch():
    import torch

    import hipscope

    if not torch.cuda.is_available():
        hipscope.take_block(1 << 12, 16)  # the hook sleeps until the process has recorded something
        return torch.ones(256), lambda x: x + x, id
    return torch.ones(256, device="cuda"), lambda x: x + x, lambda _x: torch.cuda.synchronize()


x, operation, wait = globals()[f"of_{sys.argv[1]}"]()
seconds = []
for _ in range(BURSTS):
    began = time.thread_time()
    for _ in range(OPERATIONS):
        x = operation(x)
    seconds.append(time.thread_time() - began)
    wait(x)
print(statistics.median(seconds) / OPERATIONS * 1e6)
