"""cupy_recycled.py bug|ok. Each batch is made on one stream, and squared on another while the next is made."""

import sys

import cupy as cp

main, side = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
results = []


def step(number):
    with main:
        batch = cp.full((512, 512), number, cp.float32)
    side.wait_event(main.record())
    with side:
        results.append(cp.square(batch))
    if sys.argv[1] == "ok":
        main.wait_event(side.record())


for number in range(1, 4):
    step(number)
side.synchronize()
