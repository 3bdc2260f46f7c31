"""What each profiler means by an event.

Nothing is checked ahead: a malformed event raises KeyError, TypeError or the like.
"""

import functools
import re
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from liveprof.formats.importers.calls.work import FORMULAS, Work, work_of
from liveprof.protocol.events.core import Inputs

MAX_INPUTS = 6
MAX_RANK = 16
MAX_DEVICES = 256

Event = dict[str, Any]

# Kineto's categories in lower case, including those from before 2022. Each has the kind of its
# calls, and whether they run on a GPU.
_KINETO: dict[str, tuple[str, bool] | None] = {
    **dict.fromkeys(("cpu_op", "operator"), ("op", False)),
    "kernel": ("op", True),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), ("copy", True)),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime", "xpu_runtime"), ("runtime", False)),
    **dict.fromkeys(("enqueue", "dequeue"), ("runtime", False)),  # torch_npu's queue of launches.
    "user_annotation": ("span", False),
    # These repeat other events, or are the profiler's own.
    **dict.fromkeys(("gpu_user_annotation", "cuda_sync", "trace", "overhead")),
}
_KINETO_DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "long": "int64",
    "long int": "int64",
    "int": "int32",
    "short": "int16",
    "short int": "int16",
    "signed char": "int8",
    "unsigned char": "uint8",
}
_NOT_TENSORS = ("", "Scalar", "ScalarList", "TensorList", "GenericList", "None")
_DEVICE_TYPES: dict[int | None, str] = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}
_NODE_SUFFIX = "_kernel_time"
_STEP = "ProfilerStep#"
_LONGEST_CACHED = 2048
# PyTorch's own labels. The shim sees them as ops, and phases and waits are worked out from them.
_OWN_LABELS = ("Optimizer.", "enumerate(DataLoader)#", "gloo:", "mpi:", "nccl:")
_OBJECT_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>$)")


class Call(NamedTuple):
    name: str
    kind: str = "op"
    gpu: str | None = None
    engine: str | None = None
    module: str | None = None
    inputs: Inputs = ()
    correlation: int = 0  # Ties a kernel or a copy to the call of the runtime that launched it.
    is_on_stream: bool = False  # A kernel whose thread is a stream, which runs one at a time.
    work: Work | None = None


def call_of(event: Event) -> Call | None:
    """Returns None for an event that should be skipped."""
    name, category, arguments = event["name"], event.get("cat"), event.get("args") or {}
    if not isinstance(name, str):
        raise TypeError
    if category in ("Node", "Session"):
        return _onnx_runtime_call(name, category, arguments)
    if category == "Kernel" and "op_name" in arguments:
        return Call(name, gpu="cuda:0", engine="onnxruntime")
    if (lower := str(category).lower()) in _KINETO:
        meaning = _KINETO[lower]
        return meaning and _kineto_call(name, *meaning, event, arguments)
    if event.get("pid") == "CUDA functions":  # The autograd profiler, before Kineto.
        gpu = _device("cuda", event.get("tid"))
        return None if name.startswith(_STEP) else Call(name, gpu=gpu, engine="pytorch")
    if name.startswith(_STEP):
        return Call("step", "step", engine="pytorch")
    return Call(name, engine="pytorch" if event.get("pid") == "CPU functions" else None)


def frame_of(event: Event) -> str:
    """A built-in method is named with the address of its object, which differs for each tensor."""
    name: str = event["name"]
    return _OBJECT_ADDRESS.sub("", name) if name.endswith(">") else name


def allocation_of(event: Event) -> tuple[str, int, int | None]:
    """Returns the device, the size in bytes and the address."""
    arguments = event["args"]
    kind = _DEVICE_TYPES.get(whole_number(arguments["Device Type"], MAX_DEVICES), "device")
    size, address = arguments["Bytes"], arguments.get("Addr")
    if type(size) is not int or abs(size) >= 2**56 or not isinstance(address, int | None):
        raise ValueError
    device = kind if kind == "cpu" else _device(kind, arguments.get("Device Id"))
    return device, size, None if address is None else address % 2**64


def whole_number(value: object, limit: int) -> int | None:
    """Scripts that edit a trace write a 7 back as 7.0 or "7"."""
    if isinstance(value, str) and (text := value.strip()).isdecimal():
        value = Decimal(text)
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return None
    return int(value) if 0 <= value < limit and value == int(value) else None


def _device(kind: str, index: object) -> str:
    return f"{kind}:{whole_number(index, MAX_DEVICES) or 0}"


def _kineto_call(name: str, kind: str, is_on_gpu: bool, event: Event, arguments: Event) -> Call:
    if is_on_gpu or kind == "runtime":
        gpu = _device("cuda", arguments.get("device", event.get("pid"))) if is_on_gpu else None
        launch = whole_number(arguments.get("correlation"), 2**63) or 0
        return Call(name, kind, gpu, "pytorch", correlation=launch, is_on_stream=kind == "op")
    if name.startswith(_STEP):
        return Call("step", "step", engine="pytorch")
    kind = "op" if kind == "span" and name.startswith(_OWN_LABELS) else kind
    if not (shapes := arguments.get("Input Dims") or arguments.get("Input dims")):
        return Call(name, kind, None, "pytorch")
    inputs = _kineto_inputs(msgspec.json.encode((arguments.get("Input type") or (), shapes)))
    work = work_of(name, inputs, arguments.get("Concrete Inputs")) if name in FORMULAS else None
    return Call(name, kind, None, "pytorch", None, inputs, 0, False, work)


def _kineto_inputs(encoded: bytes) -> Inputs:
    """A trace repeats the same few inputs over and over, so the short ones are only read once."""
    return (_read_inputs if len(encoded) < _LONGEST_CACHED else _read_inputs.__wrapped__)(encoded)


@functools.lru_cache(1 << 13)
def _read_inputs(encoded: bytes) -> Inputs:
    dtypes, shapes = msgspec.json.decode(encoded)
    if isinstance(shapes, str) and isinstance(dtypes, str):  # torch_npu writes "2,3;\r\n3,4".
        dtypes = [each.strip() for each in dtypes.split(";")]
        shapes = [list(map(int, re.findall(r"\d{1,18}", each))) for each in shapes.split(";")]
    return _inputs(zip(dtypes, shapes, strict=False))


def _onnx_runtime_call(name: str, category: str, arguments: Event) -> Call | None:
    if category == "Session":
        kind, name = ("step", "run") if name == "model_run" else ("span", name)
        return Call(name, kind, engine="onnxruntime")
    if not name.endswith(_NODE_SUFFIX):  # The fences that old releases put around each node.
        return None
    pairs = (pair for each in arguments.get("input_type_shape") or () for pair in each.items())
    node = name.removesuffix(_NODE_SUFFIX)
    op_type = str(arguments.get("op_name") or node)
    return Call(op_type, engine="onnxruntime", module=node, inputs=_inputs(pairs))


def _inputs(pairs: Any) -> Inputs:
    return tuple(
        (_KINETO_DTYPES.get(dtype) or dtype[:32], tuple(shape))
        for dtype, shape in pairs
        if type(dtype) is str and dtype not in _NOT_TENSORS and _is_shape(shape)
    )[:MAX_INPUTS]


def _is_shape(shape: object) -> bool:
    return (
        type(shape) is list
        and len(shape) <= MAX_RANK
        and all(type(length) is int and 0 <= length < 2**63 for length in shape)
    )
