"""What a trial runs."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.tuning import benchmarks
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure.meters import BenchmarkMeter, CommandMeter, Meter, PatternMeter
from liveprof.tuning.measure.output import compile_pattern

INTER, INTRA = "{inter}", "{intra}"
BENCHMARK_SECONDS = 3.0
ANSWER_SECONDS = 60

# The engine's Python need not have liveprof or anything that it depends on. So it gets only our
# folder, as a package with no `__init__`. No module in the working directory can shadow another.
_BENCHMARK = """
import sys
sys.path[:] = filter(None, sys.path)
sys.dont_write_bytecode = True
sys.modules["liveprof"] = package = type(sys)("liveprof")
package.__path__ = [{folder!r}]
from {module} import main
main(*sys.argv[1:])
"""
_HAS_MODULE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
print(sys.version_info >= (3, 9), bool(importlib.util.find_spec(sys.argv[1])))
"""
_LONE_NUMBER = re.compile(r"^\s*(-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan))\s*$")


@dataclass(frozen=True)
class Workload:
    """The counts are substituted in `template` and `env`. `literal` goes first, untouched."""

    meter: Meter
    literal: Sequence[str]
    template: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)
    is_translator: bool = False
    takes_stdin: bool = False
    setting: str = f"inter_threads={INTER}, intra_threads={INTRA}"  # As the user would write it.

    def uses(self, placeholder: str) -> bool:
        return any(placeholder in text for text in (*self.template, *self.env.values()))

    def command_for(self, pair: Pair) -> list[str]:
        return [*self.literal, *(filled(word, pair) for word in self.template)]

    def env_for(self, pair: Pair) -> dict[str, str]:
        return {name: filled(value, pair) for name, value in self.env.items()}


def filled(text: str, pair: Pair) -> str:
    return text.replace(INTER, str(pair.inter)).replace(INTRA, str(pair.intra))


def of_command(
    command: Sequence[str], pattern: str | None, duration: float | None, measure: str | None = None
) -> Workload:
    _require_program(command[0])
    env = {name: value for name, value in os.environ.items() if _has_placeholder(value)}
    is_template = bool(env) or any(map(_has_placeholder, command))
    if not is_template and (pattern is not None or duration or measure):
        raise LiveprofError(
            f"Put {INTER} or {INTRA} in the command or its environment, or every trial would be "
            f"the same. For example: -- env OMP_NUM_THREADS={INTRA} python train.py",
            status=2,
        )
    if not is_template:
        return _of_translator(command)
    meter = _meter(pattern, duration, measure)
    texts = (*command, *env.values())
    used = (each for each in (INTER, INTRA) if any(each in text for text in texts))
    setting = ", ".join(f"{each[1:-1]}={each}" for each in used)
    return Workload(meter, (), command, env, takes_stdin=True, setting=setting)


def _meter(pattern: str | None, duration: float | None, measure: str | None) -> Meter:
    if pattern is not None:
        return PatternMeter(compile_pattern(pattern))
    if measure == "command":
        return CommandMeter()
    from liveprof.tuning.measure.hook_meter import HookMeter
    from liveprof.tuning.measure.units import UNITS

    return HookMeter(duration, UNITS[measure] if measure else None)


def _of_translator(command: Sequence[str]) -> Workload:
    flags = {word.partition("=")[0] for word in command[1:]}
    # CTranslate2's own profiler would slow the run down.
    kept = [word for word in command if word.partition("=")[0] != "--log_profiling"]
    threads = ("--inter_threads", INTER, "--intra_threads", INTRA)
    return Workload(
        Meter("tokens/s", _LONE_NUMBER, "it printed no tokens/s to stderr"),
        kept,
        (*threads, "--log_throughput", "--device", "cpu"),
        is_translator=True,
        takes_stdin="--src" not in flags,
        setting=" ".join(threads),
    )


def of_ct2_model(folder: Path, duration: float | None, python: str | None) -> Workload:
    from liveprof.tuning.benchmarks.ct2_folder import kind_of

    kind_of(folder)
    return Workload(BenchmarkMeter(), *_benchmark("ct2", "ctranslate2", folder, duration, python))


def of_onnx_model(path: Path, duration: float | None, python: str | None) -> Workload:
    if not path.is_file():
        raise LiveprofError(f"There is no file {path}. --onnx takes a model.onnx.")
    setting = f"inter_op_num_threads={INTER}, intra_op_num_threads={INTRA}"
    command = _benchmark("ort", "onnxruntime", path, duration, python)
    return Workload(BenchmarkMeter(), *command, setting=setting)


def _benchmark(
    name: str, engine: str, model: Path, duration: float | None, python: str | None
) -> tuple[list[str], list[str]]:
    _require_engine(engine, python)
    folder = str(Path(benchmarks.__file__).parents[2])
    program = _BENCHMARK.format(folder=folder, module=f"{benchmarks.__name__}.{name}")
    seconds = str(duration or BENCHMARK_SECONDS)
    return [python or sys.executable, "-c", program, str(model), seconds], [INTER, INTRA]


def _require_engine(engine: str, python: str | None) -> None:
    if python and not shutil.which(python):
        raise LiveprofError(f"--python {python}: there is no such program.", status=2)
    command = [python or sys.executable, "-c", _HAS_MODULE, engine]
    try:
        output = subprocess.run(command, input=b"", capture_output=True, timeout=ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        raise LiveprofError(f"{command[0]} did not start in {ANSWER_SECONDS} s.") from None
    answer = output.stdout.split()
    if answer[-2:-1] != [b"True"]:
        raise LiveprofError(f"--python {python}: that is no Python 3.9 or later.", status=2)
    if answer[-1] != b"True":
        whose = python or "liveprof's own Python"
        raise LiveprofError(
            f"There is no {engine} in {whose}. Name the Python that has it with --python PATH."
        )


def _has_placeholder(text: str) -> bool:
    return INTER in text or INTRA in text


def _require_program(name: str) -> None:
    if re.match(r"\w+=", name) and not os.path.exists(name):
        variable = name.partition("=")[0]  # Its value may be a secret.
        raise LiveprofError(
            f"To set a variable, put `env` in front: -- env {variable}=...", status=2
        )
    if shutil.which(name) or _has_placeholder(name):
        return
    if os.path.exists(name) and os.sep in name:
        raise LiveprofError(f"Cannot run {name}: It is not an executable file.", status=126)
    raise LiveprofError(f"Cannot run {name}: No such file or program.", status=127)
