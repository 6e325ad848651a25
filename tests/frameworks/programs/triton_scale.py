"""triton_scale.py bug|ok. The kernel has no mask."""

import sys

import cupy as cp
from triton_on_cupy import scale, tensor

cp.empty(1 << 16, "f")  # which leaves the pool a buffer to split
x, y, neighbour = cp.ones(4096, "f"), cp.empty(4096 if sys.argv[1] == "ok" else 3584, "f"), cp.ones(1024, "f")
scale[(4,)](tensor(x), 1, 1024, tensor(y), 2.0)  # a stride of 1 is compiled in
cp.cuda.Device().synchronize()
