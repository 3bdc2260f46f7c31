"""Reads a frame as other profilers write it."""

import re
import sys

from liveprof.protocol.events.stacks import StackFrame

MAX_NAME = 1024

_FORMS = (
    re.compile(r"(?P<file>.+?)\((?P<line>\d{1,9})\): (?P<function>.+)"),  # torch.profiler
    re.compile(r"(?P<function>.+?) \((?P<file>[^()]+?):(?P<line>\d{1,9})\)"),  # py-spy
    re.compile(r"(?P<function>.+?) \((?P<file>[^()]+\.py)(?P<line>)\)"),  # py-spy --nolineno
    re.compile(r"py::(?P<function>[^:]+):(?P<file>.+)(?P<line>)"),  # perf, with python -X perf
)
_PACKAGES = {
    *("torch", "torchvision", "torchaudio", "torch_npu", "triton", "transformers", "accelerate"),
    *("datasets", "diffusers", "peft", "lightning", "pytorch_lightning", "deepspeed", "vllm"),
    *("sglang", "numpy", "scipy", "pandas", "sklearn", "PIL", "tqdm", "jax", "mindspore", "ray"),
}


def frame_named(number: int, name: str) -> StackFrame:
    """A name in none of these forms is taken for native code, which has no file."""
    name = name[:MAX_NAME]
    for form in _FORMS:
        if found := form.fullmatch(name):
            file, function = _marked(found["file"]), found["function"]
            line = int(found["line"] or 0)
            return StackFrame(number, file, line, function.rpartition(".")[2], function, 0)
    return StackFrame(number, "", 0, name, name, 0)


def _marked(file: str) -> str:
    """These profilers cut off the folder that tells a library's file from the user's own."""
    top = file.partition("/")[0].removesuffix(".py")
    if top in _PACKAGES:
        return f"…/site-packages/{file}"
    return f"…/lib/python3/{file}" if top in sys.stdlib_module_names else file
