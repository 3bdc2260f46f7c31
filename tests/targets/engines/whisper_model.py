"""A small Whisper with random weights, in whisper.cpp through its Python bindings: `FOLDER`."""

import os
import re
import struct
import sys
import tempfile

import _pywhispercpp as whisper
import numpy as np
from commands import serve

VOCABULARY, FRAMES, POSITIONS, WIDTH, HEADS, BLOCKS, MELS = 51864, 1500, 448, 64, 2, 4, 80


def shapes():
    linear, vector = (WIDTH, WIDTH), (WIDTH,)
    yield "encoder.positional_embedding", (FRAMES, WIDTH)
    yield "decoder.positional_embedding", (POSITIONS, WIDTH)
    yield "decoder.token_embedding.weight", (VOCABULARY, WIDTH)
    for name, inputs in (("conv1", MELS), ("conv2", WIDTH)):
        yield from (
            (f"encoder.{name}.weight", (WIDTH, inputs, 3)),
            (f"encoder.{name}.bias", (WIDTH, 1)),
        )
    layers = {"encoder.ln_post": vector, "decoder.ln": vector}
    for half, attentions in (("encoder", ["attn"]), ("decoder", ["attn", "cross_attn"])):
        for block in (f"{half}.blocks.{index}" for index in range(BLOCKS)):
            layers |= {f"{block}.mlp_ln": vector, f"{block}.mlp.0": (4 * WIDTH, WIDTH)}
            layers[f"{block}.mlp.2"] = (WIDTH, 4 * WIDTH)
            for each in attentions:
                layers[f"{block}.{each}_ln"] = vector
                layers |= {
                    f"{block}.{each}.{part}": linear for part in ("query", "key", "value", "out")
                }
    for name, shape in layers.items():
        yield f"{name}.weight", shape
        if not name.endswith("key"):
            yield f"{name}.bias", shape[:1]


def write_model(path):
    generator = np.random.default_rng(0)
    with open(path, "wb") as file:
        sizes = (VOCABULARY, FRAMES, WIDTH, HEADS, BLOCKS, POSITIONS, WIDTH, HEADS, BLOCKS, MELS)
        file.write(struct.pack("<14i", 0x67676D6C, *sizes, 1, MELS, 201))
        file.write(generator.random((MELS, 201), "float32").tobytes() + struct.pack("<i", 0))
        for name, shape in shapes():
            is_half = name.endswith("weight") and len(shape) > 1
            file.write(
                struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), is_half, *shape[::-1])
            )
            weights = generator.normal(0, 0.3, shape).astype("float16" if is_half else "float32")
            file.write(name.encode() + weights.tobytes())


def logged(function, *arguments):
    """Returns its result, and what it wrote to stderr."""
    with tempfile.TemporaryFile("w+") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        result = function(*arguments)
        os.dup2(stderr, 2)
        os.close(stderr)
        log.seek(0)
        return result, log.read()


def transcribe(tokens):
    """Returns the tokens, and its own counts of the encoder's runs and of single steps."""
    options = whisper.whisper_full_default_params(whisper.WHISPER_SAMPLING_GREEDY)
    options.n_threads, options.max_tokens, options.temperature_inc = 1, tokens, 0
    options.single_segment, options.print_progress, options.audio_ctx = True, False, 256
    whisper.whisper_reset_timings(context)
    options.suppress_blank = False
    logged(whisper.whisper_full, context, options, SOUND, len(SOUND))
    runs = re.findall(r"(\w+) time.*?(\d+) runs", logged(whisper.whisper_print_timings, context)[1])
    found = [
        whisper.whisper_full_get_token_p(context, segment, index)
        for segment in range(whisper.whisper_full_n_segments(context))
        for index in range(whisper.whisper_full_n_tokens(context, segment))
    ]
    return found, {name: int(count) for name, count in runs}


SOUND = np.random.default_rng(1).normal(0, 0.1, 32000).astype("float32")
write_model(path := os.path.join(sys.argv[1], "model.bin"))
context, _ = logged(
    whisper.whisper_init_from_file_with_params, path, whisper.whisper_context_default_params()
)
serve(globals())
