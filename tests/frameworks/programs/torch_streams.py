"""torch_streams.py ok|bug. Three faults with PyTorch's allocator, or their repairs, and work that is right in both.

Data moves by `copy_`, whose call shows its bytes even where kernels do not.
"""

import sys
import time

import torch

import hipscope

OK = sys.argv[1] == "ok"
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
source, result = torch.ones(512, 512, device="cuda"), torch.zeros(512, 512, device="cuda")


def recycled_block():
    batch = torch.empty(512, 512, device="cuda")
    hipscope.name_buffer(batch, "batch")
    batch.copy_(source)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        result.copy_(batch)
    if OK:
        batch.record_stream(side)
    del batch
    time.sleep(0.1)  # so that the block comes back even with record_stream
    labels = torch.empty(512, 512, device="cuda")
    labels.copy_(source)


def missing_wait():
    hidden = source.clone()
    if OK:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        result.copy_(hidden)
    main.wait_stream(side)


def rebound_input():
    x, graph = source.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result.copy_(x.clone().clone())
    for _ in range(2):
        if OK:
            x.copy_(source)
        else:
            x = source.clone()
        graph.replay()


def training():
    layer = torch.nn.Linear(512, 64, device="cuda")
    hidden = layer(source).tanh()
    hidden.sum().backward()


def out_of_memory():
    kept = [torch.empty(3, 1 << 20, dtype=torch.bfloat16, device="cuda") for _ in range(2)]
    kept.append(torch.empty(1 << 40, device="cuda"))


for part in (recycled_block, missing_wait, rebound_input, training):
    part()
    torch.cuda.synchronize()
if not OK:
    out_of_memory()
