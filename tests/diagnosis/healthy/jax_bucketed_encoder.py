"""Embed texts of any length, padded to four buckets, of which the rarest compiles late, once."""
# needs: jax

import itertools

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY, WIDTH, BATCH = 4000, 256, 16
BUCKETS = (32, 64, 128, 256)


@jax.jit
def encode(params, tokens):
    mask = tokens > 0
    h = params["embedding"][tokens]
    for attention, up, down in params["blocks"]:
        q, k, v = jnp.split(h @ attention, 3, axis=-1)
        scores = jnp.where(mask[:, None, :], q @ k.mT / WIDTH**0.5, -1e9)
        h = jax.nn.standardize(h + jax.nn.softmax(scores) @ v)
        h = h + jax.nn.gelu(h @ up) @ down
    return jnp.mean(h, axis=1, where=mask[..., None])


def pad_to_bucket(texts):
    longest = max(map(len, texts))
    size = next(size for size in BUCKETS if size >= longest)
    tokens = np.zeros((len(texts), size), np.int32)
    for row, text in zip(tokens, texts, strict=True):
        row[: len(text)] = text
    return tokens


def main():
    rng = np.random.default_rng(0)

    def weights(rows, columns):
        return jnp.asarray(rng.normal(0, rows**-0.5, (rows, columns)), jnp.float32)

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    params = {
        "embedding": weights(VOCABULARY, WIDTH),
        "blocks": [[weights(*shape) for shape in shapes] for _ in range(2)],
    }
    # Long texts are rare, so their bucket is not worth a slower start.
    for size in BUCKETS[:-1]:
        encode(params, np.ones((BATCH, size), np.int32)).block_until_ready()
    print("ready", flush=True)

    centroid = np.zeros(WIDTH, np.float32)
    for request in itertools.count(1):
        limit = BUCKETS[-1] if request % 40 == 0 else rng.integers(16, BUCKETS[-2])
        texts = [rng.integers(1, VOCABULARY, length) for length in rng.integers(4, limit, BATCH)]
        vectors = np.asarray(encode(params, pad_to_bucket(texts)))
        centroid += (vectors.mean(axis=0) - centroid) / request


if __name__ == "__main__":
    main()
