// Names an engine's layer objects by their place among each other, as in `decoder0.layer3.dense1`.
#pragma once

#include "engines/hooks/function_hooks.h"

bool instances_init(void);
void instances_forget(void);

// Any thread may call this. Siblings are numbered as they are first seen. Returns NO_NAME if there
// are too many.
uint16_t instance_named(uint16_t parent, uint64_t object, const char *label);
// Frees the names of a root and of all in it, for the next model that is loaded.
void instance_destroyed(uint64_t root);
