"""Train an RNN with lax.scan; its changing rate is traced, and its static settings are equal."""
# needs: jax

import itertools
from collections import deque
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

LENGTH, BATCH, CHANNELS, HIDDEN = 128, 64, 16, 256


@dataclass(frozen=True)
class Settings:
    leak: float = 0.5
    clip: float = 1.0


@partial(jax.jit, static_argnames="settings", donate_argnames="params")
def train_step(params, series, rate, settings):
    # These closures are made only while the step is traced, which happens once.
    def loss_fn(params):
        def cell(h, x):
            h = h + settings.leak * (jnp.tanh(x @ params["in"] + h @ params["loop"]) - h)
            return h, h @ params["out"]

        _, forecast = jax.lax.scan(cell, jnp.zeros((BATCH, HIDDEN)), series[:-1])
        return jnp.mean((forecast - series[1:]) ** 2)

    loss, grads = jax.value_and_grad(loss_fn)(params)
    grads = jax.tree.map(lambda g: jnp.clip(g, -settings.clip, settings.clip), grads)
    return jax.tree.map(lambda p, g: p - rate * g, params, grads), loss


def main():
    rng = np.random.default_rng(0)
    shapes = {"in": (CHANNELS, HIDDEN), "loop": (HIDDEN, HIDDEN), "out": (HIDDEN, CHANNELS)}
    params = {
        name: jnp.asarray(rng.normal(0, 0.05, shape), jnp.float32) for name, shape in shapes.items()
    }
    ticks = np.arange(LENGTH + 1, dtype=np.float32)[:, None, None]
    recent = deque(maxlen=20)
    for step in itertools.count():
        series = np.sin(0.3 * ticks * rng.random((BATCH, CHANNELS), np.float32))
        params, loss = train_step(params, series, 0.05 / (1 + step / 1000), Settings())
        recent.append(loss)
        if not np.isfinite(np.mean(jax.device_get(list(recent)))):
            raise FloatingPointError(f"The loss diverged at step {step}.")
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
