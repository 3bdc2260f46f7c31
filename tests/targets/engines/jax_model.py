"""A small network in JAX."""

import glob
import hashlib
import tempfile
import time
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
from commands import serve

kept = []


def loss_of(weights, x):
    for each in weights:
        x = jax.nn.softmax(jnp.tanh(x @ each))
    return (x**2).mean()


@jax.jit  # train_step
def train_step(weights, x):
    gradients = jax.grad(loss_of)(weights, x)
    return [each - 0.1 * gradient for each, gradient in zip(weights, gradients)]


@jax.jit
def transposed_product(a):
    """XLA gives this dot to its thread pool."""
    return jax.lax.dot_general(a, a, (((0,), (0,)), ((), ())))


def multiply(count):
    """Returns the CPU time that it took."""
    a, start = jnp.ones((600, 600)), time.process_time_ns()
    for _ in range(count):
        transposed_product(a).block_until_ready()
    return time.process_time_ns() - start


@jax.jit
def recurrence(weight, inputs):
    return jax.lax.scan(lambda state, x: (jnp.tanh(state @ weight + x), None), inputs[0], inputs)


def recur(count):
    """Returns the number of steps."""
    weight, inputs = np.ones((64, 64), "float32"), np.ones((2000, 8, 64), "float32")
    for _ in range(count):
        jax.block_until_ready(recurrence(weight, inputs))
    return count * len(inputs)


def train(steps, rows=256):
    weights, x = WEIGHTS, np.ones((rows, 256), "float32")
    for _ in range(steps):
        weights = jax.block_until_ready(train_step(weights, x))
    return hashlib.sha256(np.asarray(weights[0]).tobytes()).hexdigest()


def profiled(function, *arguments):
    """The calls and the nanoseconds of each HLO op, by JAX's own profiler."""
    calls, times = Counter(), Counter()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            globals()[function](*arguments)
        (path,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
        planes = jax.profiler.ProfileData.from_file(path).planes
        for event in (event for plane in planes for line in plane.lines for event in line.events):
            if "hlo_op" in dict(event.stats) and not event.name.startswith("end: "):
                calls[event.name.partition(".")[0]] += 1
                times[event.name.partition(".")[0]] += event.duration_ns
    return calls, times


def retrace_for(seconds):
    end, rows = time.monotonic() + seconds, 300
    while time.monotonic() < end:
        train(1, rows := rows + 1)
    return rows - 300


def keep(mebibytes):
    kept.extend(
        jnp.full((1 << 18,), index, "float32").block_until_ready() for index in range(mebibytes)
    )


def donate():
    for each in kept[::2]:
        each.delete()


WEIGHTS = [
    jnp.asarray(np.random.default_rng(n).normal(size=(256, 256)), "float32") for n in range(3)
]
train(1)
serve(globals())
