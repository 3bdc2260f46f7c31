"""What the benchmarks time: `NAME [MODEL]`. Each step of a workload does the same work.

With FOR_COPIES in the environment, it only prepares to be forked.
"""

import collections
import contextlib
import ctypes
import gc
import os
import signal
import socket
import sys
import threading
import time

from commands import serve


def gpt2(**sizes):
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if sizes:
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=512, **sizes))
    return transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def adds():
    global model  # Or liveprof would spend its first seconds searching every library for one.
    one, add, model = torch.ones(1), torch.add, torch.nn.Linear(1, 1)

    def step():
        for _ in range(1000):
            add(one, one)

    return step


def narrow_gpt2():
    model, tokens = gpt2(n_embd=64, n_head=4, n_layer=4).eval(), torch.arange(8)[None]
    return torch.no_grad()(lambda: model(tokens))


def distilgpt2():
    model, tokens = gpt2().eval(), torch.arange(1)[None]
    return torch.no_grad()(lambda: model(tokens))


def generating():
    model, tokens = gpt2().eval(), torch.arange(8)[None]
    return lambda: model.generate(tokens, max_new_tokens=16, do_sample=True, pad_token_id=0)


def preprocessing():
    """Mostly Python, with calls that last a microsecond."""
    import ast
    import difflib
    import json
    import textwrap

    with open(textwrap.__file__) as file:
        source = file.read()
    model = torch.nn.Linear(256, 256)

    def step():
        tidy = ast.unparse(ast.parse(source))
        difflib.SequenceMatcher(None, source[:2000], tidy[:2000]).ratio()
        json.loads(json.dumps(textwrap.wrap(source), indent=1))
        model(torch.ones(256, 256))

    return step


def training():
    model, tokens = gpt2(n_embd=128, n_head=4, n_layer=2), torch.arange(128).view(4, 32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0)

    def step():
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()

    return step


def cuda_training():
    """On the null runtime, with kernels of 2 µs: bound by launches, as on a fast GPU."""
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model, batch = torch.nn.TransformerEncoder(layer, 2).cuda(), torch.ones(8, 32, 128).cuda()
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def ctranslate2():
    from ctranslate2 import Translator

    model, sentence = (
        Translator(sys.argv[2], intra_threads=1, compute_type="int8"),
        ["▁The", "▁house", "</s>"],
    )
    options = {"beam_size": 1, "min_decoding_length": 2, "max_decoding_length": 2}
    return lambda: model.translate_batch([sentence], **options)


def onnxruntime(profile_prefix=""):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_profiling, options.profile_file_prefix = bool(profile_prefix), profile_prefix
    session = onnxruntime.InferenceSession(sys.argv[2], options)
    inputs = {each.name: np.ones((1, 32), "int64") for each in session.get_inputs()}
    return lambda: session.run(None, inputs)


def mindspore():
    import mindspore
    import numpy as np
    from mindspore import nn

    mindspore.set_device("CPU")
    mindspore.device_context.cpu.op_tuning.threads_num(1)
    blocks = [(nn.Dense(512, 1024), nn.GELU(), nn.Dense(1024, 512)) for _ in range(4)]
    network = nn.SequentialCell([cell for block in blocks for cell in block])
    ones = mindspore.Tensor(np.ones((32, 512), "float32"))
    return lambda: network(ones).asnumpy()


def compiled():
    """A block of an MLP, whose layer norm and activation are fused."""
    layers = (torch.nn.LayerNorm(256), torch.nn.Linear(256, 1024), torch.nn.GELU())
    model = torch.nn.Sequential(*layers, torch.nn.Linear(1024, 256))
    model, ones = torch.compile(model, options={"compile_threads": 1}), torch.ones(128, 256)
    return lambda: model(ones).sum().backward()


def jax():
    import jax
    import jax.numpy as jnp

    def loss(weights, x):
        for each in weights:
            x = jax.nn.gelu(x @ each)
        return x.mean()

    gradients, ones = jax.jit(jax.grad(loss)), jnp.ones((64, 256))
    weights = [jnp.full((256, 256), 0.01)] * 4
    return lambda: jax.block_until_ready(gradients(weights, ones))


def jax_scan():
    """A recurrent network with tiny ops."""
    import jax
    import jax.numpy as jnp

    weight, inputs = jnp.full((64, 64), 0.01), jnp.ones((200, 8, 64))
    scan = jax.jit(lambda xs: jax.lax.scan(lambda h, x: (jnp.tanh(h @ weight + x), h), xs[0], xs))
    return lambda: jax.block_until_ready(scan(inputs))


def llama_cpp():
    import llama_cpp as llama

    options = llama.llama_context_default_params()
    options.n_threads = options.n_threads_batch = 1
    model = llama.llama_model_load_from_file(
        sys.argv[2].encode(), llama.llama_model_default_params()
    )
    context, token = llama.llama_init_from_model(model, options), (llama.llama_token * 1)()

    def step():
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        llama.llama_decode(context, llama.llama_batch_get_one(token, 1))

    return step


def run(seconds):
    """Runs whole steps for this long. Returns the wall time and the CPU time of one."""
    steps, cpu, start = 0, time.process_time(), time.perf_counter()
    while (wall := time.perf_counter() - start) < seconds:
        step()
        steps += 1
    return wall / steps, (time.process_time() - cpu) / steps


def fork_copy(address):
    """The copy answers on a connection to this socket. It loads an engine that has threads."""
    global step
    if os.fork():
        return
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        os.dup2(connection.fileno(), sys.stdin.fileno())
        os.dup2(connection.fileno(), sys.stdout.fileno())
    # glibc skips its locks until a process has had a second thread, as most real ones have.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    step = step or globals()[sys.argv[1]]()
    run_steps(3)
    serve(globals())
    os._exit(0)


def run_steps(count):
    for _ in range(count):
        step()


def count_calls_of_a_step():
    with torch.profiler.profile() as profiler:
        step()
    return collections.Counter(each.name() for each in profiler.profiler.kineto_results.events())


def time_a_mix_of_ops(seconds):
    """Ops of very different sizes and rates. Returns the time in each, by a clock around it."""
    small, medium, large = torch.ones(100, 100), torch.ones(200, 200), torch.ones(1200, 1200)
    mix = {
        "aten::softmax": (1, lambda: torch.softmax(small, 0)),
        "aten::linear": (10, lambda: torch.nn.functional.linear(medium, medium)),
        "aten::matmul": (2000, lambda: large @ large),
    }
    times, end, number = collections.Counter(), time.monotonic() + seconds, 0
    while time.monotonic() < end:
        number += 1
        for name, (period, call) in mix.items():
            if number % period == 0:
                start = time.perf_counter()
                call()
                times[name] += time.perf_counter() - start
    return times


def start_threads(idle, waking):
    def wake_often():
        while True:
            time.sleep(0.1)

    for body in [threading.Event().wait] * idle + [wake_often] * waking:
        threading.Thread(target=body, daemon=True).start()


def keep_running():
    threading.Thread(target=run, args=(1e9,), daemon=True).start()


def multiply():
    return (torch.ones(1) * 2).item()


def work_with_workers(count):
    """Forks a worker a second, and they live from 1 to 4 seconds. Returns the steps of them all."""
    steps = 0
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for number in range(count):
        lifetime = 1 + number % 4
        if not os.fork():
            for _ in range(lifetime):
                step()
                time.sleep(1)
            os._exit(0)
        for _ in range(20):
            step()
            time.sleep(0.045)
        steps += lifetime + 20
    return steps


def start_torch_profiler():
    profilers.enter_context(torch.profiler.profile(profile_memory=True))


def stand_by(library):
    ctypes.CDLL(library).liveprof_stand_by()


def start_memray(path):
    import memray

    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    profilers.enter_context(memray.Tracker(path))


def start_empty_callback(library):
    ctypes.CDLL(library).set_empty_callback(True)


def start_ort_profiler(prefix):
    global step
    step = onnxruntime(prefix)


package = sys.argv[1].removesuffix("_scan")
if package not in ("ctranslate2", "onnxruntime", "mindspore", "jax", "llama_cpp"):
    import torch

    torch.set_num_threads(1)
else:
    __import__(package)
profilers, step = contextlib.ExitStack(), None
has_threads = package in ("ctranslate2", "mindspore", "cuda_training", "jax")
if not (has_threads and "FOR_COPIES" in os.environ):
    step = globals()[sys.argv[1]]()
    run_steps(3)
if "FOR_COPIES" in os.environ:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
serve(globals())
