"""Operators of PyTorch's CPU build. Nothing is launched there, so a declared block stands for a launch."""

import threading

import torch

import hipscope

hipscope.take_block(1 << 12, 16)


@torch.library.custom_op("demo::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    hipscope.take_block(1 << 13, 16)
    return x * 2


double.register_autograd(lambda _context, gradient: double(gradient))
double.register_fake(torch.empty_like)
graphs = []


def counting_backend(graph, _inputs):
    graphs.append(graph)
    return graph


x = torch.ones(4, 8, requires_grad=True)
y = double(x * x)  # forward
y.sum().backward()
thread = threading.Thread(target=double, args=(torch.ones(3, dtype=torch.bfloat16),))
thread.start()
thread.join()
compiled = torch.compile(lambda v: double(v + 1) + 1, backend=counting_backend, fullgraph=True)
print(x.grad.sum().item(), compiled(torch.ones(5, dtype=torch.int64)).sum().item(), len(graphs))
