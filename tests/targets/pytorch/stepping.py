"""Training loops that time their own phases, and models whose FLOPs PyTorch counts."""

import collections
import contextlib
import time

import torch
from commands import serve
from torch import nn

torch.set_num_threads(1)
clock = collections.Counter()


@contextlib.contextmanager
def timed(phase):
    start = time.perf_counter()
    yield
    clock[phase] += time.perf_counter() - start


class Slow(torch.utils.data.Dataset):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 10**6

    def __getitem__(self, _):
        time.sleep(self.delay)  # loading
        return torch.ones(64, 256)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.down = nn.Linear(256, width), nn.Linear(width, 256)

    def forward(self, x):
        return self.down(self.up(x).relu())


class Head(nn.Module):
    def forward(self, x):
        return torch.stack([row.sum() for row in x.view(-1, 128)])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(4096 if n == 2 else 512) for n in range(4)))
        self.head = Head()

    def forward(self, x):
        return self.head(self.blocks(x))


model = Net()
optimizers = [
    torch.optim.AdamW(model.blocks[:3].parameters(), 0),
    torch.optim.SGD(model.blocks[3].parameters(), 0),
]


def train(steps, accumulation=1, delay=0.002, has_closure=False):
    """Returns the share of each phase, by its own clock."""

    def passes():
        for _ in range(accumulation):
            with timed("data"):
                batch = next(batches)
            with timed("forward"):
                loss = model(batch).sum()
            with timed("backward"):
                loss.backward()

    clock.clear()
    batches = iter(torch.utils.data.DataLoader(Slow(delay), 2))
    for _ in range(steps):
        if not has_closure:
            passes()
        before = clock.total()
        with timed("optimizer"):
            optimizers[0].step(passes if has_closure else None)
            optimizers[1].step()
            model.zero_grad()
            clock["optimizer"] -= clock.total() - before
        with timed("other"):
            time.sleep(0.004)
    return {phase: time / clock.total() for phase, time in clock.items()}


def transformer():
    import transformers

    sizes = {"n_embd": 128, "n_head": 4, "n_layer": 2, "vocab_size": 4096}
    network = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    tokens = torch.arange(256).view(4, 64)
    return lambda: network(tokens, labels=tokens).loss.backward()


def resnet():
    import transformers

    sizes = {"embedding_size": 16, "hidden_sizes": [32, 64, 128], "depths": [1, 2, 1]}
    network = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))
    return lambda: network(torch.ones(8, 3, 64, 64)).logits.sum().backward()


def gpt2():
    import transformers

    network = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
    tokens = torch.arange(64)[None]
    return lambda: network(tokens, labels=tokens).loss.backward()


def resnet50():
    import transformers

    network = transformers.ResNetForImageClassification(transformers.ResNetConfig())
    return lambda: network(torch.ones(2, 3, 224, 224)).logits.sum().backward()


def attention():
    query = torch.ones(2, 4, 128, 32, requires_grad=True)
    attend = nn.functional.scaled_dot_product_attention
    return lambda: attend(query, query, query).sum().backward()


def count_flops(name):
    from torch.utils.flop_counter import FlopCounterMode

    global one_pass
    one_pass = globals()[name]()
    with FlopCounterMode(display=False) as counter:
        one_pass()
    return counter.get_total_flops()


def run_passes(count):
    for _ in range(count):
        one_pass()


def recompile(times, limit):
    class Warmup(nn.Module):
        def forward(self, x):  # compiled
            return x * min(1.0, self.step / 1000)

    torch._dynamo.config.recompile_limit = limit
    module = Warmup()
    compiled = torch.compile(module, backend="eager")
    for module.step in range(times):
        compiled(torch.ones(4))


def run_epochs(count):
    data = torch.utils.data.TensorDataset(torch.ones(4, 4))
    for _ in range(count):
        for _ in torch.utils.data.DataLoader(data, 2, num_workers=2):
            time.sleep(0.15)


def train_epochs(count):
    data = torch.utils.data.TensorDataset(torch.ones(48, 64, 256))
    for _ in range(count):
        for (batch,) in torch.utils.data.DataLoader(data, 2, num_workers=2):
            model(batch).sum().backward()
            optimizers[1].step()


serve(globals())
