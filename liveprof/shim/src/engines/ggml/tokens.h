// Counts the tokens of llama.cpp and whisper.cpp, with those of prompts apart.
#pragma once

#include "engines/ggml/api.h"

// Call this with the `llama_batch` of a call that has succeeded, and so has checked it.
void llama_count_tokens(struct thread *thread, const void *batch, uint64_t duration);

// For a graph on the CPU that is about to run. Returns "encoder" or "decoder" if it begins that.
const char *whisper_begin_graph(struct thread *thread, const struct ggml_api *ggml,
                                const void *graph);
