"""A loop to tune: `ENGINE USE COUNT [MARK]`. It never ends by itself.

With the use "split", each batch is cut into COUNT parts. With "grow", it is COUNT times as large.
With "parallel", ONNX Runtime runs its nodes on COUNT threads.
"""

import sys

engine, use, count, is_marked = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4:] == ["mark"]
rows = 16 * (count if use == "grow" else 1)
parts = count if use == "split" else 1

if engine.endswith(".onnx"):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if use == "parallel" and count > 1:
        options.inter_op_num_threads = count
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    session = onnxruntime.InferenceSession(engine, options)
    feed = {each.name: np.ones((rows // parts // 8, 8), "int64") for each in session.get_inputs()}

    def work():
        for _ in range(parts):
            session.run(None, feed)

else:
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64))
    optimizer = torch.optim.Adam(model.parameters()) if engine == "training" else None

    def work():
        for part in torch.ones(rows, 64).chunk(parts):
            output = model(part)
            if optimizer:
                output.sum().backward()
        if optimizer:
            optimizer.step()
            optimizer.zero_grad()


if is_marked:
    import liveprof
while True:
    work()
    if is_marked:
        liveprof.step()
