"""CTranslate2: ops and layers under the names that its own profiler gives them, and its memory."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from liveprof.engines.adapter import NativeAdapter
from liveprof.engines.library import Library
from liveprof.linux import abi
from liveprof.linux.demangling import can_demangle, demangled
from liveprof.protocol.plan import FunctionHook

KNOWN_VERSIONS = (3, 24), (4, 9)  # The 2 offsets and the dtypes below hold in these versions.
ELEMENTS_OFFSET = 40  # In a StorageView.
BEAM_SIZE_OFFSET = 8
DTYPES = ("float32", "int8", "int16", "int32", "float16", "bfloat16")

_OP = re.compile(r"ops::(\w+)::operator\(\)\(")
_LAYER = re.compile(r"layers::(?:\w+::)?(?!Encoder:)(\w+)::operator\(\)\(")
_REQUEST = re.compile(
    r"models::(\w+Replica::(?:run_\w+|encode|generate|align|detect_language|forward|score))\("
)
_ALLOCATOR = re.compile(r"(cpu|cuda)::\w+Allocator::(allocate|free)\(")
_ROOT_DESTRUCTOR = re.compile(r"layers::\w+::~\w*(En|De)coder\(\)")
_SEARCH = re.compile(r"(Beam|Greedy)Search::search\(layers::Decoder&")
_OTHER_SCOPES = {
    "layers::dot_product_attention(": "dot_product_attention",
    "layers::MultiHeadAttention::forward_merged(": "MultiHeadAttentionMerged",
    "BestSampler::sample(": "BestSampler",
    "RandomSampler::sample(": "RandomSampler",
}
_SHORT_LABELS = {"Network": "ffn", "Norm": "norm"}
# These math libraries run parallel regions that the hooks miss, which would pass for spinning.
_OTHER_PARALLELISM = re.compile(r"__kmpc_fork_call|GOMP_parallel_|lib(mkl|dnnl|\w*blas\.|blis)")


class CTranslate2Adapter(NativeAdapter):
    name = "ctranslate2"
    module = "ctranslate2"
    library = re.compile(r"/libctranslate2[^/]*$")

    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]:
        self.version = library.name.partition(".so.")[2] or None
        if not self.is_version(*KNOWN_VERSIONS):
            self.warn_of_unknown_version("tokens are not counted and tensors have no shapes")
        if not can_demangle():
            self.notices["names"] = "CTranslate2's ops are not shown: install libstdc++ here."
        _, needed = library.linking.names()
        imports = [*needed, *(each.symbol for each in library.linking.references)]
        sees_all_work = not any(map(_OTHER_PARALLELISM.match, imports))
        if not sees_all_work:
            self.notices["spinning"] = "In this build, spinning cannot be told from work."

        def describe(symbol: str) -> FunctionHook | None:
            if symbol == "GOMP_parallel" and sees_all_work:
                return FunctionHook(reading="team")
            name = demangled(symbol) if re.match("_ZNK?11ctranslate2", symbol) else ""
            return self._hook_for(name.replace("ctranslate2::", ""))

        return library.hooks(describe, loaded)

    def _hook_for(self, function: str) -> FunctionHook | None:
        if found := _ALLOCATOR.match(function):
            allocator = FunctionHook(reading="allocation", argument=1, is_on_gpu=found[1] == "cuda")
            return replace(allocator, reading="free") if found[2] == "free" else allocator
        if _ROOT_DESTRUCTOR.fullmatch(function):
            return FunctionHook(reading="destruction")
        hook = None if "{lambda" in function else _scope(function)
        if not self.is_version(*KNOWN_VERSIONS):
            return hook
        if function.startswith("StorageView::resize(std::vector<long"):
            return FunctionHook(reading="shape", argument=1, dtypes=DTYPES)
        if hook and (found := _SEARCH.match(function)):
            offset = BEAM_SIZE_OFFSET if found[1] == "Beam" else 0
            return replace(hook, reading="search", argument=abi.RESULT_ARGUMENTS, offset=offset)
        if hook and re.match(r"layers::\w+Decoder::operator\(\)\(long, StorageView", function):
            return replace(hook, reading="tokens", argument=2, offset=ELEMENTS_OFFSET)
        return hook


def _scope(function: str) -> FunctionHook | None:
    # Calls merge, because overloads forward to each other, and some layers to the op of their name.
    scope = FunctionHook(merges=True, has_modules=True)
    if found := _OP.match(function):
        is_after_gemm = found[1] == "Dequantize" and "bool" in function
        return replace(scope, name=found[1] + "GemmOutput" * is_after_gemm, is_operator=True)
    if found := _LAYER.match(function):
        # A layer that returns its output by value has that as its first argument, not `this`.
        label = _label(found[1]) if re.search("StorageView[&*]", function) else ""
        return replace(scope, name=found[1], label=label, is_root=label in ("encoder", "decoder"))
    if found := _REQUEST.match(function):
        return replace(scope, name=found[1], role="replica")
    if found := _SEARCH.match(function):
        return replace(scope, name=f"{found[1].lower()}_search", role="replica")
    names = (name for start, name in _OTHER_SCOPES.items() if function.startswith(start))
    return next((replace(scope, name=name) for name in names), None)


def _label(layer: str) -> str:
    if layer == "PositionEncoder":
        return "position"
    *_, last_word = layer, *re.findall(r"[A-Z][a-z]+(?:\dD)?", layer)
    return _SHORT_LABELS.get(last_word, last_word.lower())[:24]
