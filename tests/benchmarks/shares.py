"""The shares of ops in the compiled engines, beside those of `perf` or of the engine's profiler.

Both watch the same seconds of the same process. It needs `perf`, and LIVEPROF_TEST_ENGINES.
"""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.benchmarks.copies import started
from tests.benchmarks.harness import machine
from tests.support.target import Target, pythons_with
from tests.support.watching import Watching

SECONDS = 5

# For each workload and kind of op: liveprof's rows, and the symbols that perf finds in them.
KINDS = {
    "llama_cpp": {
        "matmuls": ("MUL_MAT$", "vec_dot|gemm|tinyBLAS|mul_mat|fp32_to_fp16"),
        "SwiGLU": ("SWIGLU$", "swiglu"),
    },
    "compiled": {
        "fused kernels": (".*cpp_fused", r"\.main\.so|Sleef"),
        "matmuls": ("aten::(add)?mm$", "mkl_|gemm"),
    },
}


def compare(name, ours, theirs):
    print(f"  {name:<28}{ours:>6.1%}, against {theirs:>6.1%}: {100 * (ours - theirs):+.1f} points")


def beside_perf(workload):
    with started(workload) as target, tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "perf.data")
        with Watching(target.pid, budget=1) as watching:
            target.send("run", SECONDS)
            record = ["perf", "record", "-q", "-e", "cpu-clock", "-t", str(target.pid), "-o", data]
            subprocess.run([*record, "sleep", str(SECONDS)], check=True)
            target.answer()
        script = ["perf", "script", "-i", data, "-F", "ip,sym,dso"]
        samples = subprocess.run(script, capture_output=True, text=True).stdout.splitlines()
    print(workload)
    for kind, (rows, symbols) in KINDS[workload].items():
        ours = sum(row["self"] for row in watching.report["ops"] if re.match(rows, row["name"]))
        theirs = sum(bool(re.search(symbols, each)) for each in samples)
        compare(kind, ours / SECONDS / 1e9, theirs / len(samples))


def beside_jaxs_profiler():
    with Target("jax_model", python=pythons_with("jax")[0]) as target:
        with Watching(target.pid, budget=1) as watching:
            theirs = Counter(target("profiled", "train", 300)[1])
        ours = Counter(
            {r["name"]: r["self"] for r in watching.report["ops"] if r["name"] in theirs}
        )
    print("jax")
    for name, time in theirs.most_common(4):
        compare(name, ours[name] / ours.total(), time / theirs.total())


if __name__ == "__main__":
    print(machine())
    for each in KINDS:
        beside_perf(each)
    beside_jaxs_profiler()
