"""Rerank search results; planted: every request jits a fresh closure over its own query."""
# expect: recompile
# needs: jax

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np

CURED = "cured" in sys.argv
WIDTH, HIDDEN, CANDIDATES = 128, 512, 1024


def relevance(params, query, documents):
    features = jnp.concatenate([documents * query, jnp.abs(documents - query)], axis=-1)
    return jax.nn.gelu(features @ params["hidden"]) @ params["out"]


class Reranker:
    def __init__(self, rng):
        self.params = {
            "hidden": jnp.asarray(rng.normal(0, 0.06, (2 * WIDTH, HIDDEN)), jnp.float32),
            "out": jnp.asarray(rng.normal(0, 0.04, HIDDEN), jnp.float32),
        }
        self.relevance = jax.jit(relevance)

    def best(self, query, documents):
        if CURED:
            scores = self.relevance(self.params, query, documents)
        else:

            @jax.jit  # planted
            def score(params, documents):  # planted
                return relevance(params, query, documents)  # planted

            scores = score(self.params, documents)  # planted
        return np.argsort(-np.asarray(scores))[:10]


def main():
    rng = np.random.default_rng(0)
    corpus = rng.standard_normal((20_000, WIDTH), np.float32)
    reranker = Reranker(rng)
    impressions = np.zeros(len(corpus), np.int64)
    for request in itertools.count():
        query = rng.standard_normal(WIDTH, np.float32)
        found = rng.choice(len(corpus), CANDIDATES, replace=False)
        impressions[found[reranker.best(query, corpus[found])]] += 1
        if request == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
