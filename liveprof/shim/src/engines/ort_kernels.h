// Asks ONNX Runtime about a kernel, through its C API, inside `Compute(kernel, context)`. The
// hook's `argument` is the kernel, its helper is the API's table, and its `offset` leads from a
// kernel to its info.
#pragma once

#include "engines/hooks/function_hooks.h"

// Sets `node`. It only replaces `op` if that is the placeholder "?", since older versions of the
// API cannot tell a kernel's type.
void ort_name_kernel(const struct function_hook *hook, const void *kernel, uint16_t *op,
                     uint16_t *node);
// Call this before any kernel is destroyed, since another may then get its address.
void ort_forget_kernels(void);
// Reads the inputs of a call that has just begun.
void ort_read_inputs(const struct function_hook *hook, const struct hooked_call *call,
                     struct inputs *inputs);
