"""Keeps tensors in the ways that programs do, and says by PyTorch's own count how much."""

import gc
import os
import sys
import threading
import time

import numpy as np
import torch
from commands import serve
from torch import nn

MIB = 1 << 20
torch.set_num_threads(1)


def size_of(tensors):
    storages = (each.untyped_storage() for each in tensors)
    return sum({each.data_ptr(): each.nbytes() for each in storages}.values())


def truth(model, optimizer):
    state = (value for each in optimizer.state.values() for value in each.values())
    return {
        "parameters": size_of(model.parameters()),
        "gradients": size_of(each.grad for each in model.parameters() if each.grad is not None),
        "optimizer": size_of(state),
    }


class Evaluator:
    def __init__(self):
        self.all_logits = [torch.ones(512, 512) for _ in range(40)]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sum()


def fill():
    """The optimizer and a checkpoint come first, and lead to the parameters by shorter paths."""
    global opt, checkpoint, model, ev, views, as_arrays, table, as_tensors, objects, untouched
    global losses, custom, offloaded, rows
    layers = nn.Sequential(*(nn.Linear(512, 512) for _ in range(12)))
    opt = torch.optim.Adam(layers.parameters())
    layers(torch.ones(512)).sum().backward()
    opt.step()
    checkpoint, model, ev = opt.state_dict(), layers, Evaluator()
    model[3].seen = [torch.ones(MIB // 4) for _ in range(9)]
    views = [each[:1] for each in [torch.ones(5 * MIB // 4)] * 30]
    as_arrays = [torch.ones(MIB // 4).numpy() for _ in range(10)]
    table = np.ones((11, MIB), np.uint8)
    as_tensors = [torch.from_numpy(row) for row in table]
    objects = np.array([os.urandom(MIB) for _ in range(3)], dtype=object)
    rows = np.array([(0, os.urandom(MIB)) for _ in range(6)], dtype="i8, O")
    untouched = np.empty(300 * MIB, np.uint8)
    # Each graph keeps the input of the layer, and the output of the sigmoid.
    losses = [model[0](torch.ones(512, 512)).sigmoid().sum() for _ in range(10)]
    custom = Square.apply(torch.ones(MIB, requires_grad=True) * 2)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: (x.clone(),), lambda kept: kept[0]):
        offloaded = (torch.ones(MIB) * layer.bias[0]).sum()
    return truth(model, opt)


def script_a_module():
    global scripted
    scripted = torch.jit.freeze(torch.jit.script(nn.Linear(2048, 2048, bias=False).eval()))
    gc.collect()  # The original is in a cycle.


def map_weights(path):
    global mapped
    torch.save(nn.Linear(2048, 2048, bias=False).state_dict(), path)
    mapped = nn.Linear(2048, 2048, bias=False, device="meta")
    mapped.load_state_dict(torch.load(path, mmap=True), assign=True)
    with torch.no_grad():
        mapped(torch.ones(2048))


def fine_tune():
    import transformers

    global gpt, adam, layer
    del layer
    config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=8000)
    gpt = transformers.GPT2LMHeadModel(config)
    adam = torch.optim.AdamW(gpt.parameters())
    tokens = torch.randint(8000, (2, 32))
    gpt(tokens, labels=tokens).loss.backward()
    adam.step()
    return truth(gpt, adam)


class Block(nn.Module):
    def forward(self, x):
        return (x * 2).exp()  # activation


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.blocks = nn.ModuleList(Block() for _ in range(4))

    def forward(self, x):
        x = x * self.scale
        for block in self.blocks:
            x = block(x)
        return x


def reach_a_peak():
    """Each tensor has 4 MiB. A second, lower peak follows."""
    net = globals().setdefault("net", Net())
    for count in (1, 0.5):
        batch = torch.zeros(int(count * MIB))  # batch
        output = net(batch)
        spike = torch.ones(int(count * 5 * MIB))  # spike
        del batch, output, spike


def step_with_libraries():
    """Returns nothing, but leaves a large tensor of each phase alive."""
    global trained, sgd, result
    trained = nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512))
    sgd = torch.optim.SGD(trained.parameters(), momentum=0.9)
    result = trained(torch.ones(512, 512))  # forward
    result.sum().backward()  # backward
    sgd.step()  # step


kept = []


def keep_doing(name):
    def loop():
        while True:
            globals()[name]()
            time.sleep(0.02)

    threading.Thread(target=loop, daemon=True).start()


layer = nn.Linear(128, 128)


def keep_training():
    def train():
        model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(20)))
        optimizer = torch.optim.AdamW(model.parameters())
        while True:
            optimizer.zero_grad()
            model(torch.ones(8, 64)).sum().backward()
            optimizer.step()
            is_running.set()

    is_running = threading.Event()
    threading.Thread(target=train, daemon=True).start()
    is_running.wait()


def keep_a_loss():
    kept.append(layer(torch.randn(128, 128)).pow(2).mean())  # keeps a loss


def keep_batches():
    loader = torch.utils.data.DataLoader(torch.ones(10**4, 1).expand(-1, 1 << 16), num_workers=1)
    for batch in loader:
        kept.append(batch)  # keeps a batch
        time.sleep(0.05)
    sys.exit()


serve(globals())
