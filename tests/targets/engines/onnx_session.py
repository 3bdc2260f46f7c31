"""An ONNX Runtime session on MiniLM, with profiling off: `MODEL`."""

import collections
import gc
import hashlib
import json
import sys
import threading

import numpy as np
import onnxruntime
from commands import serve

INPUTS = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], np.ones((1, 32), "int64"))
kept = []


def new_session(profile=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, profile
    return onnxruntime.InferenceSession(sys.argv[1], options)


def run(count, keeps=False):
    for _ in range(count):
        (output,) = session.run(None, INPUTS)
        kept.extend([output] * keeps)
    return hashlib.sha256(output.tobytes()).hexdigest()


def run_under_its_profiler(count, prefix):
    twin = new_session(prefix)
    for _ in range(count):
        twin.run(None, INPUTS)
    with open(twin.end_profiling()) as file:
        events = [each for each in json.load(file) if each["name"].endswith("_kernel_time")]
    return {
        "nodes": collections.Counter(each["name"][: -len("_kernel_time")] for each in events),
        "types": collections.Counter(each["args"]["op_name"] for each in events),
    }


def run_brief_sessions(types):
    """Each is closed before the next is made, whose kernel is then likely to get its address."""
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    for number, op_type in enumerate(types):
        node = helper.make_node(op_type, ["x"], ["y"], name=f"node {number}")
        graph, opsets = helper.make_graph([node], "brief", [x], [y]), [helper.make_opsetid("", 17)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        onnxruntime.InferenceSession(model).run(None, {"x": np.ones(1, "float32")})


def use_its_profiler(prefix):
    global session
    session = new_session(prefix)


def fail():
    try:
        session.run(None, {**INPUTS, "input_ids": np.full((1, 32), 10**9)})
    except Exception as error:
        return str(error)


def multiply_in_torch():
    import torch

    torch.mm(torch.ones(20, 20), torch.ones(20, 20))


def label_in_torch(name):
    import torch

    with torch.profiler.record_function(name):
        pass


def have_the_profilers_thread_free_an_output():
    import liveprof

    freed = threading.Lock()
    freed.acquire()

    class Cycle:
        def __del__(self):
            freed.release()

    with liveprof.profile() as profile:
        gc.disable()
        cycle = Cycle()
        cycle.members = cycle, session.run(None, INPUTS)
        del cycle
        gc.set_threshold(1)
        gc.enable()
        freed.acquire()  # This thread allocates nothing more, so another one collects.
        gc.set_threshold(700)
        gc.collect()
    return json.loads(profile.report(format="json"))


session = new_session()
if sys.argv[2:] == ["forever"]:
    print(0, flush=True)
    while True:
        run(1)
serve(globals())
