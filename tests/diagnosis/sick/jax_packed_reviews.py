"""Train a bag-of-words classifier; planted: each packed batch has a new number of tokens."""
# expect: recompile
# needs: jax

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np

CURED = "cured" in sys.argv
VOCABULARY, WIDTH, CLASSES = 4000, 64, 5
BATCH, LONGEST = 64, 400


def make_batch(rng):
    """Reviews are laid end to end, so that no work is spent on padding."""
    lengths = rng.integers(10, LONGEST, BATCH)
    tokens = rng.integers(0, VOCABULARY, lengths.sum())  # planted
    reviews = np.repeat(np.arange(BATCH), lengths)  # planted
    if CURED:
        # Padding belongs to a review past the last one, which segment_sum drops.
        spare = (0, BATCH * LONGEST - len(tokens))
        tokens, reviews = np.pad(tokens, spare), np.pad(reviews, spare, constant_values=BATCH)
    return tokens, reviews, rng.integers(0, CLASSES, BATCH)


def loss_fn(params, tokens, reviews, stars):
    pooled = jax.ops.segment_sum(params["embedding"][tokens], reviews, num_segments=BATCH)
    log_probs = jax.nn.log_softmax(jnp.tanh(pooled) @ params["head"])
    return -log_probs[jnp.arange(BATCH), stars].mean()


@jax.jit  # planted
def train_step(params, tokens, reviews, stars):  # planted
    loss, grads = jax.value_and_grad(loss_fn)(params, tokens, reviews, stars)
    return jax.tree.map(lambda p, g: p - 0.05 * g, params, grads), loss


def main():
    rng = np.random.default_rng(0)
    params = {
        "embedding": jnp.asarray(rng.normal(0, 0.02, (VOCABULARY, WIDTH)), jnp.float32),
        "head": jnp.asarray(rng.normal(0, 0.1, (WIDTH, CLASSES)), jnp.float32),
    }
    for step in itertools.count():
        tokens, reviews, stars = make_batch(rng)
        params, loss = train_step(params, tokens, reviews, stars)  # planted
        if not np.isfinite(float(loss)):
            raise FloatingPointError(f"The loss diverged at step {step}.")
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
