"""One adapter an engine. Each recognises its engine in a process, and produces a hook plan."""

from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.ctranslate2 import CTranslate2Adapter
from liveprof.engines.mindspore import MindSporeAdapter
from liveprof.engines.nvtx import NvtxAdapter
from liveprof.engines.onnxruntime import OnnxRuntimeAdapter
from liveprof.engines.pytorch import PyTorchAdapter

ADAPTERS: tuple[type[EngineAdapter], ...] = (
    PyTorchAdapter,
    CTranslate2Adapter,
    OnnxRuntimeAdapter,
    MindSporeAdapter,
    NvtxAdapter,
)
