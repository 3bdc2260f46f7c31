"""A model under torch.compile, whose graph breaks once: `BACKEND`."""

import hashlib
import sys
import time

import torch
import torch._inductor.config
from commands import serve
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(64, 512)

    def forward(self, x):  # forward
        return torch.tanh(self.up(x)).exp()


def with_a_break(x):
    x = x.sin()
    torch._dynamo.graph_break()  # break
    return x.cos()


def never_compiled(x):  # never_compiled
    for _ in range(2):
        torch._dynamo.graph_break()
        x = x.sin()
    return x


def train(steps):
    net.zero_grad()
    for _ in range(steps):
        compiled(INPUT).backward(GRADIENT)
    return hashlib.sha256(net.up.weight.grad.numpy().tobytes()).hexdigest()


def compile_others():
    """Returns the seconds that it took. Each op runs once for real."""
    x, start = torch.ones(4, requires_grad=True), time.monotonic()
    torch.compile(lambda x: x.erf(), backend="aot_eager")(x).backward(torch.ones(4))
    for each in (with_a_break, never_compiled):
        torch.compile(each, backend="eager")(x)
    return time.monotonic() - start


def frames_compiled():
    return torch._dynamo.utils.counters["frames"][
        "total"
    ], torch.autograd.profiler._is_profiler_enabled


torch.set_num_threads(1)
torch.manual_seed(0)
torch._inductor.config.compile_threads = 1
net, INPUT, GRADIENT = Net(), torch.randn(256, 64), torch.randn(256, 512)
compiled = torch.compile(net, backend=sys.argv[1])
train(1)
serve(globals())
