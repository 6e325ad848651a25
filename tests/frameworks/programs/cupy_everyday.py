"""Correct work of many kinds, on two streams and in several threads. It prints what must not depend on the hooks."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np


class Tagged(cp.ndarray):
    def __array_finalize__(self, _parent):
        self.tag = "kept"


def work(rows):
    with cp.cuda.Stream(non_blocking=True) as stream:
        x = cp.asarray(np.ones((rows, 33), "f"))
        y = cp.tanh(x @ x.T)[1::2, ::-1]
        z = cp.concatenate([y, y * 2]).astype("d")
        z -= z.mean(axis=0, keepdims=True)
        picked = cp.take(z.cumsum(axis=1), cp.arange(3), axis=0)
        shape = cp.pad(cp.where(picked > 0, picked, 0), 1).get().shape
        stream.synchronize()
    return shape


print(work(7))
with ThreadPoolExecutor(3) as threads:
    print(list(threads.map(work, (10, 21, 32, 43))))
x = cp.ndarray((2, 3), "i4")
x.fill(1)
print(pickle.loads(pickle.dumps(x)).shape, copy.deepcopy(x).dtype, x.view(Tagged).tag, Tagged((2,)).shape)
print(cp.empty(0).size, cp.get_default_memory_pool().used_bytes())
cp.get_default_memory_pool().free_all_blocks()
