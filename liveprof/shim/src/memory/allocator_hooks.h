// Hooks an engine's pair of `void *allocate(size_t)` and `void free(void *)`.
#pragma once

#include "wire/plan.h"

// Each returns a problem, or NULL. Finding takes the dynamic loader's lock.
const char *allocator_hooks_find(const struct allocator_plan *plan);
const char *allocator_hooks_install(void);
void allocator_hooks_remove(void);
