// Asks ONNX Runtime about a kernel, through its C API, inside `Compute(result, kernel, context)`.
// The site's `address` is the API's table, and its `offset` leads from a kernel to its info.
#pragma once

#include "engines/function_hooks.h"

// Leaves `op` as it is unless it is the site's placeholder: the older API cannot tell the type.
void ort_name_kernel(const struct function_hook *hook, const void *kernel, uint16_t *op,
                     uint16_t *node);
// For the call that is about to begin. False if this one is not sampled.
bool ort_read_inputs(struct thread *thread, const struct function_hook *hook,
                     const struct hooked_call *call);
