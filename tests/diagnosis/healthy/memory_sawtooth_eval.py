"""Evaluate shard after shard, collecting predictions for some seconds and then releasing them."""

import itertools

import torch
from torch import nn

torch.set_num_threads(1)
BATCHES_PER_SHARD, ROWS, TAGS = 250, 128, 1500


@torch.no_grad()
def evaluate_shard(model, batches):
    predictions = []
    for _ in range(batches):
        predictions.append(model(torch.randn(ROWS, 512)).sigmoid())
    # The threshold depends on the whole shard, so no prediction can be dropped before this point.
    threshold = torch.stack([p.mean(0) for p in predictions]).mean(0)
    tagged = sum((p > threshold).sum().item() for p in predictions)
    return tagged / (batches * ROWS)


def main():
    model = nn.Sequential(
        nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, TAGS)
    ).eval()
    evaluate_shard(model, batches=4)
    print("ready", flush=True)
    for shard in itertools.count():
        tags_per_row = evaluate_shard(model, BATCHES_PER_SHARD)
        print(f"shard {shard}: {tags_per_row:.1f} tags per row", flush=True)


if __name__ == "__main__":
    main()
