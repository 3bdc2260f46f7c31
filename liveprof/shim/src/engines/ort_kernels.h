// Asks ONNX Runtime about a kernel, through its C API, inside `Compute(kernel, context)`. The
// hook's `argument` is the kernel, its `address` is the API's table, and its `offset` leads from a
// kernel to its info.
#pragma once

#include "engines/function_hooks.h"

// Sets `node`. It only replaces `op` if that is the placeholder "?", since older versions of the
// API cannot tell a kernel's type.
void ort_name_kernel(const struct function_hook *hook, const void *kernel, uint16_t *op,
                     uint16_t *node);
// Reads the inputs of the call that is about to begin. Returns false if it is not sampled.
bool ort_read_inputs(struct thread *thread, const struct function_hook *hook,
                     const struct hooked_call *call);
