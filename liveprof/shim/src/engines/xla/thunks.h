// Names and samples the calls of XLA's thunks. Each runs one HLO instruction on the CPU.
#pragma once

#include "engines/hooks/function_hooks.h"

// A loop can run millions of thunks a second. So past its op's quota, a tiny thunk is only timed
// now and then, and stands for those in between. Call this first: it returns whether to let one
// pass.
bool xla_skip_thunk(const struct function_hook *hook, struct hooked_call *call);

// Its op is the instruction without its number. Its module is the jitted function and the whole
// instruction. If those cannot be read, it goes by the hook's name.
void xla_name_thunk(const struct function_hook *hook, const void *thunk, uint16_t *op,
                    uint16_t *module);

// Call this just before a timed thunk's call ends.
void xla_end_thunk(struct thread *thread, const struct hooked_call *call, uint64_t now);
