"""One adapter an engine. Each recognises its engine in a process, and produces a hook plan."""

from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.ctranslate2 import CTranslate2Adapter
from liveprof.engines.ggml import GgmlAdapter
from liveprof.engines.jax import JaxAdapter
from liveprof.engines.mindspore import MindSporeAdapter
from liveprof.engines.nvtx import NvtxAdapter
from liveprof.engines.onnxruntime import OnnxRuntimeAdapter
from liveprof.engines.torch.adapter import PyTorchAdapter
from liveprof.engines.torch.inductor import InductorAdapter

ADAPTERS: tuple[type[EngineAdapter], ...] = (
    PyTorchAdapter,
    InductorAdapter,
    JaxAdapter,
    GgmlAdapter,
    CTranslate2Adapter,
    OnnxRuntimeAdapter,
    MindSporeAdapter,
    NvtxAdapter,
)
