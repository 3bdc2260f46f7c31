"""A WSGI application on PyTorch and ONNX Runtime."""

import functools
import json
import os

import numpy as np
import onnxruntime
import torch
from onnxruntime.datasets import get_example

torch.manual_seed(0)
model = torch.nn.Linear(60, 1)


@functools.cache
def session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(get_example("sigmoid.onnx"), options)


def predict(value):
    (features,) = session().run(None, {"x": np.full((3, 4, 5), value, np.float32)})
    return model(torch.from_numpy(features).flatten()).item()


predict(0)


def application(request, respond):
    respond("200 OK", [])
    return [json.dumps([os.getpid(), predict(int(request["PATH_INFO"][1:]))]).encode()]
