"""Runs a CTranslate2 model on made-up input. Lengths are forced, so all trials do the same work."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2  # type: ignore[import-untyped]
import numpy as np

from liveprof.tuning.benchmarks import ct2_folder, timing

BATCH, TOKENS, BEAM = 8, 16, 2
_WHISPER_FRAMES = 3000  # 30 seconds.
_BATCHES = f"batches of {BATCH} × {TOKENS} random tokens"


class Job(NamedTuple):
    work: Callable[[], int]  # Returns a number of tokens.
    description: str


def main(folder: str, seconds: str, inter: str, intra: str) -> None:
    with timing.errors_as_messages():
        kind = ct2_folder.kind_of(Path(folder))
        load = getattr(ctranslate2.models if kind == "Whisper" else ctranslate2, kind)
        with timing.blaming_the_engine():
            model = load(folder, device="cpu", inter_threads=int(inter), intra_threads=int(intra))
        job = _JOBS[kind](model, ct2_folder.source_vocabulary(Path(folder)))
        # A caller for each replica, or the others would have nothing to do.
        throughput = timing.measure(
            timing.blaming_the_engine()(job.work), int(inter), float(seconds)
        )
        timing.print_result(throughput, "tokens/s", job.description)


def _batch(vocabulary: list[str]) -> list[list[str]]:
    generator = random.Random(0)
    return [generator.choices(vocabulary, k=TOKENS) for _ in range(BATCH)]


def _translating(model: Any, vocabulary: list[str]) -> Job:
    batch = _batch(vocabulary)
    options = {"beam_size": BEAM, "min_decoding_length": TOKENS, "max_decoding_length": TOKENS}
    return Job(
        lambda: sum(len(each.hypotheses[0]) for each in model.translate_batch(batch, **options)),
        f"Translating {_BATCHES}, with a beam of {BEAM}.",
    )


def _generating(model: Any, vocabulary: list[str]) -> Job:
    batch = _batch(vocabulary)
    options = {"min_length": TOKENS, "max_length": TOKENS, "include_prompt_in_result": False}
    return Job(
        lambda: sum(len(each.sequences_ids[0]) for each in model.generate_batch(batch, **options)),
        f"Generating greedily from {_BATCHES}.",
    )


def _encoding(model: Any, vocabulary: list[str]) -> Job:
    batch = _batch(vocabulary)

    def work() -> int:
        model.forward_batch(batch)
        return BATCH * TOKENS

    return Job(work, f"Encoding {_BATCHES}.")


def _transcribing(model: Any, vocabulary: list[str]) -> Job:
    noise = np.random.default_rng(0).normal(size=(1, model.n_mels, _WHISPER_FRAMES))
    features = ctranslate2.StorageView.from_array(noise.astype("float32"))
    task = ["<|en|>", "<|transcribe|>"] if model.is_multilingual else []
    prompts = [["<|startoftranscript|>", *task, "<|notimestamps|>"]]
    options = {
        "beam_size": 1,
        "max_length": 4 * TOKENS,
        "suppress_tokens": [vocabulary.index("<|endoftext|>")],
    }
    return Job(
        lambda: len(model.generate(features, prompts, **options)[0].sequences_ids[0]),
        "Transcribing 30 s of noise at a time, greedily.",
    )


_JOBS = {
    "Translator": _translating,
    "Generator": _generating,
    "Encoder": _encoding,
    "Whisper": _transcribing,
}
