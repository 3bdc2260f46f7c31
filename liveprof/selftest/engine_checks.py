"""The checks of torch.compile, JAX and llama.cpp. Each one's docstring is its title."""

import contextlib
from collections.abc import Iterator

from liveprof.selftest import tiny_llama
from liveprof.selftest.bench import Bench, Comparison, SkippedError, first, within
from liveprof.selftest.child import ChildError

CALLS, PROMPT, BLOCKS = 100, 8, 2


def fused_kernels(bench: Bench) -> Iterator[Comparison]:
    """torch.compile's kernels, against timers in the program"""
    cache = str(bench.folder / "inductor")
    with _in_a_subject_of_its_own(bench):
        try:
            bench.subject("run_compiled", cache, 1)
        except ChildError as error:
            raise SkippedError(f"torch.compile does not work here: {error}") from None
        with bench.watching() as watch:
            seconds = bench.subject("run_compiled", cache, CALLS)
    kernels = [row for row in watch.report["ops"] if row["engine"] == "inductor"]
    yield Comparison("calls", first(kernels, "calls"), CALLS)
    yield within(0.5, "their ns", first(kernels, "total"), round(seconds * 1e9))


def jax_ops(bench: Bench) -> Iterator[Comparison]:
    """JAX's functions and ops, against the program's loop"""
    with _in_a_subject_of_its_own(bench):
        bench.subject("run_jitted", 1)
        with bench.watching() as watch:
            bench.subject("run_jitted", CALLS)
    ops = [row for row in watch.report["ops"] if row["name"].endswith("tanh")]
    yield Comparison("calls", first(watch.report["ops"], "calls", name="jit_squash"), CALLS)
    yield Comparison("tanh", first(ops, "calls"), CALLS)


def llama_tokens(bench: Bench) -> Iterator[Comparison]:
    """llama.cpp's tokens and nodes, against its own counts"""
    model = str(tiny_llama.write(bench.folder / "model.gguf", blocks=BLOCKS))
    with _in_a_subject_of_its_own(bench):
        bench.subject("generate", model, 2, 1)
        with bench.watching() as watch:
            prompt, generated = bench.subject("generate", model, PROMPT, CALLS)
    processes, ops = watch.report["processes"], watch.report["ops"]
    yield Comparison("prompt tokens", first(processes, "prompt_tokens"), prompt)
    yield Comparison("generated tokens", first(processes, "tokens"), generated)
    # Each block turns its queries and its keys.
    yield Comparison("ROPE", first(ops, "calls", name="ROPE"), 2 * BLOCKS * (CALLS + 1))


@contextlib.contextmanager
def _in_a_subject_of_its_own(bench: Bench) -> Iterator[None]:
    """Engines may bring libraries that clash, such as two OpenMP runtimes."""
    try:
        yield
    finally:
        bench.end("subject")
