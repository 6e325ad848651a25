"""A plain training loop, with uploads, eager operations between the steps, and downloads."""

import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, x):
    with jax.named_scope("hidden"):
        hidden = jax.nn.relu(x @ weights["w"] + weights["b"])
    return jnp.mean(hidden**2)


@jax.jit
def step(weights, x):
    value, gradients = jax.value_and_grad(loss)(weights, x)
    return jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients), value


weights, losses = {"w": jnp.ones((128, 64)), "b": jnp.zeros(64)}, []
for number in range(10):
    weights, value = step(weights, jnp.asarray(np.full((32, 128), number, "f")) / 255)
    losses.append(value)
    if number % 3 == 2:
        float(jnp.stack(losses[-3:]).mean())
jax.device_get(weights)
