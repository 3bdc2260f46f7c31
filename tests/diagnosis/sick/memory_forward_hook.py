"""Train an encoder; planted: a hook meant for one look at the activations is never removed."""
# expect: leak
# owner: activations

import itertools
import sys
from collections import defaultdict

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
LAST_LEAKY_STEP = 2500  # Growth stops here, at about 1 GB, so that the host survives.


class ActivationRecorder:
    def __init__(self, model):
        self.activations = defaultdict(list)
        self.names = {layer: f"layer{i}" for i, layer in enumerate(model.layers)}
        self.handles = [layer.register_forward_hook(self.record) for layer in self.names]

    def record(self, module, inputs, output):
        self.activations[self.names[module]].append(output.detach().mean(0))  # planted

    def report(self):
        for name, seen in self.activations.items():
            print(f"{name}: std {torch.stack(seen).std():.3f}")

    def close(self):
        for handle in self.handles:
            handle.remove()


def main():
    layer = nn.TransformerEncoderLayer(384, 6, 1024, dropout=0.0, batch_first=True)
    model = nn.TransformerEncoder(layer, num_layers=2)
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    recorder = ActivationRecorder(model)
    for step in itertools.count():
        clean = torch.randn(4, 128, 384)
        loss = nn.functional.mse_loss(model(clean + 0.3 * torch.randn_like(clean)), clean)
        opt.zero_grad()
        loss.backward()
        opt.step()
        if step == 3:
            recorder.report()
            print("ready", flush=True)
        if step == (3 if CURED else LAST_LEAKY_STEP):
            recorder.close()


if __name__ == "__main__":
    main()
