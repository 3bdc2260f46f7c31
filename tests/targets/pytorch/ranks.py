"""Trains under torchrun for ever. The rank that the file in its argument names is slowed."""

import os
import sys
import time
from pathlib import Path

import torch

torch.distributed.init_process_group(
    "gloo",
    init_method=f"file://{sys.argv[1]}.{os.environ['TORCHELASTIC_RESTART_COUNT']}",
    rank=int(os.environ["RANK"]),
    world_size=int(os.environ["WORLD_SIZE"]),
)
rank = torch.distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = torch.utils.data.TensorDataset(torch.ones(64, 64))
loader = torch.utils.data.DataLoader(data, 8, num_workers=rank == 0, persistent_workers=rank == 0)
while True:
    for (batch,) in loader:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        time.sleep(0.2 if Path(sys.argv[1]).read_text() == str(rank) else 0.05)
