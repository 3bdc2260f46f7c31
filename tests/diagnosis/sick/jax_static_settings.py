"""Simulate a reaction; planted: the static settings are rebuilt, and they hash by identity."""
# expect: recompile
# needs: jax

import itertools
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

CURED = "cured" in sys.argv
OPTIONS = {"feed": 0.037, "kill": 0.06, "substeps": 40}


class Settings:  # planted
    def __init__(self, feed, kill, substeps):
        self.feed, self.kill, self.substeps = feed, kill, substeps


def laplacian(field):
    neighbours = sum(jnp.roll(field, shift, axis) for shift in (-1, 1) for axis in (0, 1))
    return neighbours - 4 * field


@partial(jax.jit, static_argnames="settings")  # planted
def advance(fields, settings):  # planted
    def substep(_, fields):
        u, v = fields
        reaction = u * v * v
        du = 0.16 * laplacian(u) - reaction + settings.feed * (1 - u)
        dv = 0.08 * laplacian(v) + reaction - (settings.feed + settings.kill) * v
        return u + du, v + dv

    return jax.lax.fori_loop(0, settings.substeps, substep, fields)


def main():
    seeds = (np.random.default_rng(0).random((16, 16)) < 0.3).astype(np.float32)
    spots = seeds.repeat(16, axis=0).repeat(16, axis=1)
    fields = jnp.asarray(1 - 0.5 * spots), jnp.asarray(0.25 * spots)
    initial = Settings(**OPTIONS)
    for frame in itertools.count():
        settings = initial if CURED else Settings(**OPTIONS)  # planted
        fields = advance(fields, settings)  # planted
        if not np.isfinite(np.asarray(fields[1])).all():
            raise FloatingPointError(f"The simulation blew up at frame {frame}.")
        if frame == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
