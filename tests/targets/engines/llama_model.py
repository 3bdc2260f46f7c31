"""A model in llama.cpp, through its Python bindings: `MODEL THREADS`."""

import ctypes
import hashlib
import re
import sys
import time
from collections import Counter
from pathlib import Path

import llama_cpp as llama
from commands import serve

VOCABULARY = 1000

quiet = llama.llama_log_callback(lambda *_: None)
llama.llama_log_set(quiet, None)
llama.llama_backend_init()
model = llama.llama_model_load_from_file(sys.argv[1].encode(), llama.llama_model_default_params())
ggml = ctypes.CDLL(re.search(r"/.*ggml-base.*", Path("/proc/self/maps").read_text())[0])
ggml.ggml_op_desc.restype = ctypes.c_char_p


def new_context(length=512, callback=None):
    options = llama.llama_context_default_params()
    options.n_threads = options.n_threads_batch = int(sys.argv[2])
    options.n_ctx, options.n_seq_max, options.no_perf = length, 2, False
    if callback:
        options.cb_eval = callback
    return llama.llama_init_from_model(model, options)


def decode(rows, on=None):
    """Each row is a sequence and a position. Returns a digest of the last one's logits."""
    on, batch = on or context, llama.llama_batch_init(len(rows), 0, 1)
    batch.n_tokens = len(rows)
    for index, (sequence, position) in enumerate(rows):
        batch.token[index], batch.pos[index] = 7 * position % VOCABULARY, position
        batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
        batch.logits[index] = index == len(rows) - 1
    status = llama.llama_decode(on, batch)
    llama.llama_batch_free(batch)
    logits = None if status else llama.llama_get_logits_ith(on, -1)
    return logits and hashlib.sha256(ctypes.string_at(logits, 4 * VOCABULARY)).hexdigest()


def complete(prompt, tokens, on=None):
    llama.llama_memory_clear(llama.llama_get_memory(on or context), False)
    digests = [decode([(0, each) for each in range(prompt)], on)]
    return digests + [decode([(0, prompt + each)], on) for each in range(tokens)]


def own_tokens(prompt, tokens):
    llama.llama_perf_context_reset(context)
    complete(prompt, tokens)
    counts = llama.llama_perf_context(context)
    return counts.n_p_eval, counts.n_eval


def own_nodes(prompt, tokens):
    """The count of each op, by the callback that llama.cpp offers for debugging."""
    counts = Counter()

    @llama.ggml_backend_sched_eval_callback
    def count(node, is_asking, _):
        counts[ggml.ggml_op_desc(ctypes.c_void_p(node)).decode()] += is_asking
        return not is_asking

    other = new_context(callback=count)
    complete(prompt, tokens, other)
    llama.llama_free(other)
    return counts


def generate_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        complete(1, 32)


def replace_context(length):
    global context
    llama.llama_free(context)
    context = new_context(length)
    complete(2, 1)


context = new_context()
complete(2, 1)
serve(globals())
