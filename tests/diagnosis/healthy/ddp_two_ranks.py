"""Train an autoencoder with DistributedDataParallel on two evenly loaded ranks."""

import os
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

torch.set_num_threads(1)
WORLD = 2


def train(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    torch.manual_seed(rank)
    net = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
    model = nn.parallel.DistributedDataParallel(net)
    opt = torch.optim.SGD(model.parameters(), lr=1e-2, momentum=0.9)
    for step in range(10**12):
        x = torch.randn(2048, 256)
        loss = nn.functional.mse_loss(model(x), x)
        opt.zero_grad()
        loss.backward()
        opt.step()
        if step % 20 == 0:
            dist.all_reduce(loss.detach())
        if rank == 0 and step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    path = os.path.join(tempfile.mkdtemp(prefix="run_", dir=os.getcwd()), "store")
    mp.start_processes(train, args=(path,), nprocs=WORLD, start_method="fork")
