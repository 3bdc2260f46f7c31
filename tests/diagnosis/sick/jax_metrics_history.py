"""Train an autoencoder; planted: the log of metrics also keeps each step's reconstruction."""
# expect: host-leak
# owner: history
# needs: jax

import itertools
import sys
from collections import deque

import jax
import jax.numpy as jnp
import numpy as np

CURED = "cured" in sys.argv
BATCH, FEATURES, HIDDEN = 512, 128, 2048

# An entry holds 256 KiB, so a full history stays just under 2 GiB.
history = deque(maxlen=8000)


def loss_fn(layers, x):
    h = x
    for weights in layers[:-1]:
        h = jax.nn.relu(h @ weights)
    reconstruction = h @ layers[-1]
    return jnp.mean((reconstruction - x) ** 2), reconstruction


@jax.jit
def train_step(layers, x):
    (loss, reconstruction), grads = jax.value_and_grad(loss_fn, has_aux=True)(layers, x)
    layers = jax.tree.map(lambda p, g: p - 0.01 * g, layers, grads)
    return layers, {"loss": loss, "reconstruction": reconstruction}


def main():
    rng = np.random.default_rng(0)
    layers = [
        jnp.asarray(rng.normal(0, rows**-0.5, (rows, columns)), jnp.float32)
        for rows, columns in itertools.pairwise([FEATURES, HIDDEN, 96, HIDDEN, FEATURES])
    ]
    for step in itertools.count():
        x = rng.standard_normal((BATCH, FEATURES), np.float32)
        layers, metrics = train_step(layers, x)  # planted
        loss = float(metrics["loss"])
        history.append({"loss": loss} if CURED else metrics)  # planted
        if loss > 100 * float(history[0]["loss"]):
            raise FloatingPointError(f"The loss diverged at step {step}.")
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
