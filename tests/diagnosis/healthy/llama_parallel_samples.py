"""Sample four replies at a time with llama.cpp, on no more threads than there are cores."""
# needs: llama_cpp

import itertools
import os
import sys

import llama_cpp as llama
import numpy as np

VOCABULARY, REPLIES, PROMPT, LENGTH = 1000, 4, 32, 64


def decode(context, batch, tokens, start):
    """Each row of tokens continues one sequence. Returns the last logits of every row."""
    width = tokens.shape[1]
    batch.n_tokens = tokens.size
    for index, ((sequence, offset), token) in enumerate(np.ndenumerate(tokens)):
        batch.token[index], batch.pos[index] = int(token), start + offset
        batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
        batch.logits[index] = offset == width - 1
    if status := llama.llama_decode(context, batch):
        raise RuntimeError(f"Decoding failed with status {status}.")
    rows = [llama.llama_get_logits_ith(context, i) for i in range(width - 1, tokens.size, width)]
    return np.stack([np.ctypeslib.as_array(row, (VOCABULARY,)) for row in rows])


def sample_replies(context, batch, prompts, rng):
    llama.llama_memory_clear(llama.llama_get_memory(context), False)
    tokens, position, replies = prompts, 0, []
    for _ in range(LENGTH):
        logits = decode(context, batch, tokens, position)
        position += tokens.shape[1]
        # The largest logit after adding Gumbel noise is a draw from the softmax.
        tokens = (logits / 0.8 + rng.gumbel(size=logits.shape)).argmax(axis=1, keepdims=True)
        replies.append(tokens)
    return np.hstack(replies)


def main():
    quiet = llama.llama_log_callback(lambda *_: None)
    llama.llama_log_set(quiet, None)
    llama.llama_backend_init()
    path = os.environ["MODEL"]
    model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
    if not model:
        sys.exit(f"Cannot load {path}.")
    options = llama.llama_context_default_params()
    options.n_ctx, options.n_seq_max = 512, REPLIES
    options.n_threads = options.n_threads_batch = min(2, len(os.sched_getaffinity(0)))
    context = llama.llama_init_from_model(model, options)
    batch = llama.llama_batch_init(REPLIES * PROMPT, 0, 1)

    rng = np.random.default_rng(0)
    for request in itertools.count():
        sample_replies(context, batch, rng.integers(0, VOCABULARY, (REPLIES, PROMPT)), rng)
        if request == 0:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
