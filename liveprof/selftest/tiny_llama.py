"""Writes a model for llama.cpp, with random weights and no vocabulary."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

VOCABULARY, HEAD_SIZE = 1000, 64

_ALIGNMENT = 32
_UINT32, _FLOAT32, _STRING = 4, 6, 8


def write(path: Path, width: int = 256, blocks: int = 4) -> Path:
    """The file is in version 3 of GGUF."""
    settings: dict[str, str | int | float] = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "no_vocab",
        "llama.vocab_size": VOCABULARY,
        "llama.context_length": 4096,
        "llama.embedding_length": width,
        "llama.feed_forward_length": 3 * width,
        "llama.block_count": blocks,
        "llama.attention.head_count": width // HEAD_SIZE,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    shapes, offset = dict(_shapes(width, blocks)), 0
    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(settings))
    header += b"".join(_text(key) + _value(value) for key, value in settings.items())
    for name, shape in shapes.items():
        is_half = len(shape) > 1  # That is also the code of its type.
        header += _text(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], is_half, offset)
        offset += int(np.prod(shape)) * (2 if is_half else 4)
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % _ALIGNMENT))
        for shape in shapes.values():
            weights = 0.05 * generator.standard_normal(shape, dtype=np.float32)
            file.write((weights.astype("<f2") if len(shape) > 1 else 1 + weights).tobytes())
    return path


def _shapes(width: int, blocks: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    yield from dict.fromkeys(("token_embd", "output"), (VOCABULARY, width)).items()
    yield "output_norm", (width,)
    in_a_block: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("attn_norm", "ffn_norm"), (width,)),
        **dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width)),
        **dict.fromkeys(("ffn_gate", "ffn_up"), (3 * width, width)),
        "ffn_down": (width, 3 * width),
    }
    for block in range(blocks):
        yield from ((f"blk.{block}.{name}", shape) for name, shape in in_a_block.items())


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def _value(value: str | int | float) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", _STRING) + _text(value)
    if isinstance(value, int):
        return struct.pack("<II", _UINT32, value)
    return struct.pack("<If", _FLOAT32, value)
