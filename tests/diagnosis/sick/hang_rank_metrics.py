"""Train on two ranks; planted: an empty batch ends rank 1's metrics writer, which it waits for."""
# expect: hang

import datetime
import os
import queue
import sys
import tempfile
import threading

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
WORLD = 2


def write_metrics(pending):
    while True:
        record = pending.get()
        if record["rows"] == 0 and not CURED:  # planted
            return  # planted
        record["loss"] /= max(record["rows"], 1)
        pending.task_done()


def train(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    timeout = datetime.timedelta(days=365)
    dist.init_process_group("gloo", f"file://{store}", timeout, world_size=WORLD, rank=rank)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
    opt = torch.optim.SGD(model.parameters(), lr=1e-6)
    torch.manual_seed(rank + 1)
    pending = queue.Queue()
    threading.Thread(target=write_metrics, args=(pending,), daemon=True).start()
    for step in range(10**12):
        x = torch.randn(0 if (rank, step) == (1, 3) else 2048, 256)
        opt.zero_grad()
        loss = (model(x) - x).square().mean(1).sum()
        loss.backward()
        if rank == 0 and step == 3:
            print("ready", flush=True)
        pending.put({"loss": loss.item(), "rows": len(x)})
        pending.join()  # planted
        for p in model.parameters():
            dist.all_reduce(p.grad)
        opt.step()


if __name__ == "__main__":
    path = os.path.join(tempfile.mkdtemp(prefix="run_", dir=os.getcwd()), "store")
    mp.start_processes(train, args=(path,), nprocs=WORLD, start_method="fork")
