"""The program that the self-test attaches to. It runs on the user's Python, from 3.9 on.

Each line of its input is a function's name and arguments, as JSON, and it answers with the result.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import json
import os
import platform
import resource
import statistics
import sys
import threading
import time
import traceback
from collections import Counter
from typing import Any

MIB = 1 << 20
PR_SET_PTRACER = 0x59616D61
SPIN_CYCLES = 20_000_000  # About 10 ms on a GPU.

torch: Any = None
kept: list[bytes] = []
kept_on_gpu: list[Any] = []
pinned: list[Any] = []
stop_replaying = threading.Event()


def describe() -> dict[str, Any]:
    global torch
    facts = {"Python": platform.python_version()}
    for title, package in (("JAX", "jax"), ("llama.cpp", "llama_cpp")):
        if importlib.util.find_spec(package):
            facts[title] = "installed"
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return facts
    torch.set_num_threads(1)
    facts["PyTorch"] = torch.__version__
    if torch.cuda.is_available():
        facts["GPU"] = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    return facts


def spin(seconds: float) -> float:
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        pass
    return elapsed


def larger_part() -> float:
    return spin(0.03)


def smaller_part() -> float:
    return spin(0.01)


def split_time(seconds: float) -> float:
    """Returns the share of the larger part."""
    larger = smaller = 0.0
    while larger + smaller < seconds:
        larger, smaller = larger + larger_part(), smaller + smaller_part()
    return larger / (larger + smaller)


def keep(mebibytes: int) -> dict[str, int]:
    kept.extend(os.urandom(MIB) for _ in range(mebibytes))
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * resource.getpagesize()
    return {"kept": sum(map(sys.getsizeof, kept)), "resident": resident}


def compute() -> str:
    """The same in any process that has not been disturbed."""
    if not torch:
        return str(sum(number * number for number in range(10**6)))
    values = torch.linspace(0, 1, 4096).view(64, 64)
    return repr((values @ values).tanh().mean().item())


@functools.cache
def model_on(device: str) -> tuple[Any, Any, Any]:
    layers = torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.Linear(512, 512)
    model = torch.nn.Sequential(*layers).to(device)
    return model, torch.optim.SGD(model.parameters(), 1e-3), torch.ones(256, 512, device=device)


def train(device: str, steps: int) -> float:
    """Returns the median time of a step."""
    (model, optimizer, batch), times = model_on(device), []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    if device != "cpu":
        torch.cuda.synchronize()
    return statistics.median(times)


def profile(activity: str, function: str, *arguments: object) -> dict[str, int]:
    """Returns the calls of each op, or of each kernel, as torch.profiler counts them."""
    activities = [getattr(torch.profiler.ProfilerActivity, activity)]
    with torch.profiler.profile(activities=activities) as profiler:
        globals()[function](*arguments)
    events = profiler.profiler.kineto_results.events()
    names = (each.name() for each in events if each.device_type().name == activity)
    return Counter(name for name in names if not name.startswith(("Memcpy", "Memset")))


def describe_gpu() -> dict[str, Any]:
    uuid = getattr(torch.cuda.get_device_properties(0), "uuid", None)
    return {"uuid": uuid and str(uuid), "total": torch.cuda.mem_get_info()[1]}


def keep_on_gpu() -> dict[str, int]:
    """Leaves holes between the tensors, and ends with an `empty_cache()`, which reports nothing."""
    kept_on_gpu.extend(torch.empty(MIB, device="cuda") for _ in range(24))
    del kept_on_gpu[::3]
    torch.empty(16 * MIB, device="cuda")
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    parameters = model_on("cuda")[0].parameters()
    return {
        **torch.cuda.memory_stats(),
        "kept": sum(each.numel() * each.element_size() for each in kept_on_gpu),
        "parameters": sum(each.numel() * each.element_size() for each in parameters),
    }


def pin() -> int | None:
    pinned.append(torch.empty(4 * MIB, pin_memory=True))
    stats: dict[str, int] = getattr(torch.cuda, "host_memory_stats", dict)()
    return stats.get("reserved_bytes.current") or stats.get("allocated_bytes.current")


def run_out() -> int:
    """Asks for more than the GPU has. That fails at once, and takes nothing from other users."""
    size = 2 * describe_gpu()["total"] // (2 * MIB) * 2 * MIB
    try:
        torch.empty(size, dtype=torch.uint8, device="cuda")
    except RuntimeError:
        return int(size)
    return 0


def take_turns(seconds: float) -> dict[str, float]:
    """The GPU and the host work in turns. Returns their times, by events and by a clock."""
    one, pairs, waited, start = torch.ones(1, device="cuda"), [], 0.0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        before.record()
        torch.cuda._sleep(SPIN_CYCLES)
        after.record()
        pairs.append((before, after))
        asked = time.perf_counter()
        one.item()
        waited += time.perf_counter() - asked
        smaller_part()
    return {
        "waited": waited,
        "elapsed": time.perf_counter() - start,
        "busy": sum(before.elapsed_time(after) for before, after in pairs) / 1000,
        "span": pairs[0][0].elapsed_time(pairs[-1][1]) / 1000,
    }


@functools.cache
def graph() -> Any:
    model, _, batch = model_on("cuda")
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            model(batch)
    return captured


def replay(count: int) -> None:
    for _ in range(count):
        graph().replay()
    torch.cuda.synchronize()


def keep_replaying(is_on: bool) -> None:
    def replay_until_stopped() -> None:
        while not stop_replaying.wait(0.001):
            replay(5)

    if is_on:
        stop_replaying.clear()
        threading.Thread(target=replay_until_stopped, daemon=True).start()
    else:
        stop_replaying.set()


def time_launches() -> float:
    one, start = torch.ones(1, device="cuda"), time.thread_time()
    for _ in range(2000):
        one.mul_(1)
    elapsed = time.thread_time() - start
    torch.cuda.synchronize()
    return elapsed


@functools.cache
def compiled_function(cache: str) -> Any:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    return torch.compile(lambda x: x.tanh().exp(), options={"compile_threads": 1})


def run_compiled(cache: str, calls: int) -> float:
    """Returns the seconds that all the calls took."""
    x, function, start = torch.ones(1 << 20), compiled_function(cache), time.perf_counter()
    for _ in range(calls):
        function(x)
    return time.perf_counter() - start


@functools.cache
def jitted_function() -> Any:
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax = importlib.import_module("jax")
    x = jax.numpy.ones((64, 64))

    def squash(x: Any) -> Any:
        return jax.numpy.tanh(x)

    return functools.partial(jax.jit(squash), x)


def run_jitted(calls: int) -> None:
    for _ in range(calls):
        jitted_function()().block_until_ready()


@functools.cache
def llama_context(model: str) -> tuple[Any, Any]:
    llama = importlib.import_module("llama_cpp")
    on_cpu, options = llama.llama_model_default_params(), llama.llama_context_default_params()
    on_cpu.n_gpu_layers, options.no_perf = 0, False
    options.n_threads = options.n_threads_batch = 1
    llama.llama_backend_init()
    loaded = llama.llama_model_load_from_file(model.encode(), on_cpu)
    return llama, llama.llama_init_from_model(loaded, options)


def generate(model: str, prompt: int, tokens: int) -> tuple[int, int]:
    """Returns llama.cpp's own counts of those two."""
    llama, context = llama_context(model)
    llama.llama_perf_context_reset(context)
    for count in (prompt, *[1] * tokens):
        batch = (llama.llama_token * count)()
        llama.llama_decode(context, llama.llama_batch_get_one(batch, count))
        llama.llama_synchronize(context)
    counts = llama.llama_perf_context(context)
    return counts.n_p_eval, counts.n_eval


def main() -> None:
    # Under Yama, this lets the self-test attach with no privileges.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    # Whatever a library prints goes to stderr, and cannot pass for an answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin:
            function, *arguments = json.loads(line)
            try:
                answer = {"result": globals()[function](*arguments)}
            except Exception as error:
                answer = {"error": traceback.format_exception_only(type(error), error)[-1].strip()}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
