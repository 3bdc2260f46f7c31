"""Has a model that is never called, with tensors of every kind, as an attribute of a global."""

import types

import torch
from commands import serve

torch.set_num_threads(3)
torch.set_num_interop_threads(5)
trainer = types.SimpleNamespace(model=torch.nn.Sequential(torch.nn.BatchNorm1d(3)))
for dtype in (torch.bool, torch.bfloat16, torch.complex128, torch.float8_e5m2, torch.int64):
    trainer.model.register_buffer(f"of_{str(dtype)[6:]}", torch.zeros(2, 3).to(dtype))
trainer.model.register_buffer("deep", torch.zeros(1, 2, 1, 3, 1, 2, 2))
trainer.model.register_buffer("part", torch.zeros(10)[4:])
trainer.model.register_buffer("nothing", None)
trainer.model.register_buffer("unlisted_meta", torch.zeros(3, device="meta"))
trainer.model.register_buffer("unlisted_sparse", torch.eye(3).to_sparse())


def describe():
    return {
        name: [str(each.dtype)[6:], each.shape, each.numel() * each.element_size()]
        for name, each in trainer.model.state_dict().items()
        if "unlisted" not in name
    }


serve(globals())
