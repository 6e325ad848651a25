"""A small model is trained, plainly and compiled, and prints its losses and the cost of a small operator."""

import time

import torch

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.TransformerEncoderLayer(64, 4, 128, dropout=0, device=device)
optimiser, batch = torch.optim.AdamW(model.parameters()), torch.randn(16, 8, 64, device=device)
for step in (model, torch.compile(model), torch.compile(model, mode="reduce-overhead")):
    for _ in range(4):
        optimiser.zero_grad()
        loss = step(batch).square().mean()
        loss.backward()
        optimiser.step()
    print(f"{loss.item():.5f}")
print(torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(batch[0]).shape, batch[0].to_sparse().sum().shape)
start = time.thread_time()
for _ in range(5000):
    batch = batch + 1
print(f"{(time.thread_time() - start) / 5000 * 1e6:.1f} us each")
