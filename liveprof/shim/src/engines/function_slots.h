// Turns function hooks on and off, by pointing their slots at the trampoline's stubs.
#pragma once

#include "engines/hooks/function_hooks.h"

// Reads a plan's `functions`, and adds them to `wanted`. Returns a problem, or NULL. Takes the
// dynamic loader's lock.
const char *function_slots_prepare(struct cursor functions, struct function_set *wanted);
// Turns on the hooks in `wanted`, and turns off all others. Returns a problem, or NULL.
const char *function_slots_apply(const struct function_set *wanted);

// Replaces the addresses of our stubs with those of the original functions, in a copy of memory.
void function_slots_hide(uintptr_t address, size_t size, uint8_t *copy);
