"""Reads an ONNX file. `onnx` is an optional extra, so it is imported only then."""

from collections.abc import Mapping
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.simulator.model import Model

MAX_FILE_SIZE = 2 << 30  # Protobuf's own limit.


def load(path: Path, dimensions: Mapping[str, int]) -> Model:
    """`dimensions` are the sizes of dynamic dimensions, by name. External weights are not read."""
    content = _content(path)
    try:
        import onnx
        import onnx.inliner
    except ImportError as error:
        raise LiveprofError(
            f"Reading a model needs the onnx package ({error}). Run `pip install onnx`."
        ) from None
    from liveprof.simulator.onnx.graph import lowered

    refusal = LiveprofError(
        f"{path} is not an ONNX model, or is cut short."
        + (" Fetch it with `git lfs pull`." if b"git-lfs" in content[:60] else " Export it again.")
    )
    try:
        proto = onnx.ModelProto.FromString(content)
        if proto.functions:
            proto = onnx.inliner.inline_local_functions(proto)
    except Exception:  # Protobuf's errors and the inliner's share no base class.
        raise refusal from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise refusal
    try:
        return lowered(proto, str(path), dimensions)
    except (TypeError, ValueError):  # A name that is not UTF-8 comes as bytes.
        raise refusal from None


def _content(path: Path) -> bytes:
    too_large = LiveprofError(f"{path} is over 2 GiB. Export it with its weights as external data.")
    content = bytearray()
    try:
        if path.stat().st_size > MAX_FILE_SIZE:
            raise too_large
        with path.open("rb") as file:
            while block := file.read(1 << 20):  # A pipe has no size to check ahead.
                content += block
                if len(content) > MAX_FILE_SIZE:
                    raise too_large
    except OSError as error:
        raise LiveprofError(f"Cannot read {path}: {error.strerror or error}.") from None
    if not content:
        raise LiveprofError(f"{path} is empty. Export the model again.")
    return bytes(content)
