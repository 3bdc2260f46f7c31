"""Does little but dispatch, so that nested ops are sampled, and keeps its own count and clock."""

import collections
import hashlib
import time

import torch
from commands import serve
from torch.nn import functional

torch.set_num_threads(1)
torch.manual_seed(0)
ONE, WEIGHT, LARGE = torch.ones(1), torch.randn(8, 8, requires_grad=True), torch.ones(1500, 1500)
ROWS, CUBE, BIAS = torch.randn(4, 8), torch.randn(2, 4, 8).transpose(0, 1), torch.zeros(8)
library = torch.library.Library("test", "DEF")
library.define("rare(Tensor x, float seconds) -> ()")
library.impl("rare", lambda x, seconds: time.sleep(seconds), "CPU")
scripted = torch.jit.CompilationUnit("def squash(x):\n    return (x + 1).tanh().sum()\n").squash


class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds)
        return gradient, None


def step(number):
    """The same ops make other nested calls from one step to the next."""
    rows = functional.linear(CUBE if number % 7 == 0 else ROWS, WEIGHT, BIAS)
    rows.to(torch.float64 if number % 3 == 0 else torch.float32).sum().backward()
    scripted(ONE)
    return rows


def train(steps):
    WEIGHT.grad, digest = None, hashlib.sha256()
    for number in range(steps):
        rows = step(number)
    for tensor in (rows, WEIGHT.grad):
        digest.update(repr(tensor.tolist()).encode())
    return digest.hexdigest()


def train_under_profiler(steps):
    with torch.profiler.profile() as profiler:
        train(steps)
    return collections.Counter(each.name() for each in profiler.profiler.kineto_results.events())


def run_long_calls_among_tiny_ones():
    """Returns how long each long call took, by a clock just outside it."""
    calls = {
        "aten::mm": lambda is_long: torch.mm(*[LARGE if is_long else ROWS.T @ ROWS] * 2),
        "test::rare": lambda is_long: torch.ops.test.rare(ONE, 0.2 * is_long),
        "SlowBackward": lambda is_long: Slow.apply(WEIGHT, 0.2 * is_long).sum().backward(),
    }
    durations = {}
    for name, call in calls.items():
        for _ in range(5000):
            call(False)
        start = time.perf_counter_ns()
        call(True)
        durations[name] = time.perf_counter_ns() - start
    return durations


def fail(count):
    for _ in range(count):
        try:
            torch.mm(ROWS, ROWS)
        except RuntimeError:
            torch.ops.test.rare(ONE, 0)


train(21)  # TorchScript optimizes a function during its first calls.
serve(globals())
