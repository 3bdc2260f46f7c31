"""Score a stream of rows; planted: every row's probabilities are kept as Python floats."""
# expect: host-leak
# owner: history

import itertools
import sys
from dataclasses import dataclass, field

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
LAST_LEAKY_BATCH = 4800  # Growth stops here, at about 1 GB, so that the host survives.
ROWS, CLASSES = 128, 50


@dataclass
class Metrics:
    correct: int = 0
    seen: int = 0
    history: list = field(default_factory=list)

    def update(self, batch, probs, labels):
        self.correct += (probs.argmax(1) == labels).sum().item()
        self.seen += len(labels)
        if not CURED and batch < LAST_LEAKY_BATCH:
            self.history.append({"batch": batch, "probs": probs.flatten().tolist()})  # planted


def evaluate(model, metrics):
    for batch in itertools.count():
        rows, labels = torch.randn(ROWS, 512), torch.randint(CLASSES, (ROWS,))
        with torch.no_grad():
            metrics.update(batch, model(rows).softmax(1), labels)
        if batch == 5:
            print("ready", flush=True)
        if batch % 500 == 499:
            print(f"accuracy {metrics.correct / metrics.seen:.3f}", flush=True)


if __name__ == "__main__":
    hidden = [nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(3)]
    net = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), *hidden, nn.Linear(2048, CLASSES))
    evaluate(net.eval(), Metrics())
