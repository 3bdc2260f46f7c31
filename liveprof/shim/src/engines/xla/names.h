// Names the calls of XLA, the compiler and runtime beneath JAX.
#pragma once

#include "engines/hooks/function_hooks.h"

// A thunk runs one HLO instruction on the CPU. Its op is the instruction without its number, and
// its module is the jitted function and the whole instruction. If those cannot be read, neither is
// set.
void xla_name_thunk(const struct function_hook *hook, const void *thunk, uint16_t *op,
                    uint16_t *module);

// The op of a call of a jitted function. The hook's helper is the executable's `name()`.
uint16_t xla_name_executable(const struct function_hook *hook, const void *executable);
