"""Complete prompts with llama.cpp; planted: the thread count was tuned for a far bigger server."""
# expect: starvation
# needs: llama_cpp

import itertools
import os
import sys

import llama_cpp as llama
import numpy as np

CURED = "cured" in sys.argv
THREADS = len(os.sched_getaffinity(0)) if CURED else 32
VOCABULARY = 1000


def next_token(context, tokens):
    ids = (llama.llama_token * len(tokens))(*tokens)
    if status := llama.llama_decode(context, llama.llama_batch_get_one(ids, len(ids))):
        raise RuntimeError(f"Decoding failed with status {status}.")
    logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (VOCABULARY,))
    return int(logits.argmax())


def complete(context, prompt, length):
    llama.llama_memory_clear(llama.llama_get_memory(context), False)
    reply = [next_token(context, prompt)]
    while len(reply) < length:
        reply.append(next_token(context, reply[-1:]))
    return reply


def main():
    quiet = llama.llama_log_callback(lambda *_: None)
    llama.llama_log_set(quiet, None)
    llama.llama_backend_init()
    path = os.environ["MODEL"]
    model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
    if not model:
        sys.exit(f"Cannot load {path}.")
    options = llama.llama_context_default_params()
    options.n_ctx = 256
    options.n_threads = options.n_threads_batch = THREADS
    context = llama.llama_init_from_model(model, options)

    rng = np.random.default_rng(0)
    for request in itertools.count():
        prompt = rng.integers(0, VOCABULARY, rng.integers(8, 48)).tolist()
        complete(context, prompt, 64 if request else 2)
        if request == 0:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
