"""CTranslate2, on a converted t5-small or whisper-tiny: `FOLDER INTER INTRA`."""

import sys
import time

import ctranslate2
import numpy as np
from commands import serve

folder, inter, intra = sys.argv[1], *map(int, sys.argv[2:4])
SENTENCE = [
    "▁translate",
    "▁English",
    "▁to",
    "▁German",
    ":",
    "▁The",
    "▁house",
    "▁is",
    "▁big",
    "</s>",
]
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

kind = ctranslate2.models.Whisper if "whisper" in folder else ctranslate2.Translator
model = kind(folder, inter_threads=inter, intra_threads=intra)


def translate(sentences, tokens, beam_size=1, batch_size=0):
    results = model.translate_batch(
        [SENTENCE] * sentences,
        beam_size=beam_size,
        max_batch_size=batch_size,
        min_decoding_length=tokens,
        max_decoding_length=tokens,
        return_scores=True,
    )
    return [(each.hypotheses[0], each.scores[0]) for each in results]


def reload():
    global model
    model = None
    model = kind(folder, inter_threads=inter, intra_threads=intra)


def transcribe():
    noise = np.random.default_rng(0).normal(size=(1, 80, 3000)).astype("float32")
    features = ctranslate2.StorageView.from_array(noise)
    # Without the end of the text, it goes on to the length.
    options = {"beam_size": 1, "max_length": 24, "suppress_tokens": [50257], "return_scores": True}
    (result,) = model.generate(features, [PROMPT], **options)
    return result.sequences_ids[0], result.scores[0]


def fail():
    """The error is thrown from deep inside an op."""
    try:
        model.encode(ctranslate2.StorageView.from_array(np.zeros((1, 80, 3000), "int32")))
    except (ValueError, RuntimeError) as error:
        return str(error)


def profile_itself():
    import liveprof

    with liveprof.profile() as profile:
        translate(1, 5)
    return profile.report(format="ct2")


if sys.argv[4:] == ["forever"]:
    print(0, flush=True)
    while True:
        translate(4, 20, 2, 2)
if sys.argv[4:] == ["now and then"]:
    print(0, flush=True)
    while True:
        translate(1, 2)
        time.sleep(1)
serve(globals())
