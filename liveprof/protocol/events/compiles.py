"""What torch.compile and JAX have compiled. These are in the probes scope: see `core.py`."""

from typing import NamedTuple

from liveprof.protocol.schema import event

TORCH_COMPILE, JAX_JIT = "torch.compile", "jax.jit"


@event("compiles")
class Compiles(NamedTuple):
    """How often one function has been compiled.

    PyTorch keeps a log, which reaches back before the attach. Of JAX's compiles, only those that
    the sampler has met are counted.
    """

    function: str
    file: str
    first_line: int
    compiles: int
    latest: int  # When the last one ended, in nanoseconds since 1970.
    duration: int  # The mean of those that are remembered.
    guard: str  # The one whose failure caused the last, or for JAX, the shapes that changed.
    has_given_up: bool  # It has reached the limit, so new inputs run uncompiled.
    compiler: str = TORCH_COMPILE
    earliest: int | None = None  # When the first one that is counted ended.
    why_eager: str = ""  # If it runs uncompiled for any other reason than the limit.


@event("graph_break")
class GraphBreak(NamedTuple):
    """A line at which torch.compile has ended a graph, and goes back to Python."""

    function: str
    file: str
    line: int
    reason: str
