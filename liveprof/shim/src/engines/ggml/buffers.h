// Finds ggml's buffers through the graphs that use them, so also those from before the attach.
#pragma once

#include "engines/ggml/api.h"
#include "wire/batch.h"

// The graph has nodes, and their layout is known.
void ggml_note_buffers(const struct ggml_api *ggml, const void *graph);
void ggml_forget_buffer(const void *buffer);
// Call this whenever a buffer may have been freed unseen.
void ggml_forget_buffers(void);

void ggml_write_buffers(struct batch *batch);
