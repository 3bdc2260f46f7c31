// The data of JAX's arrays on the CPU.
#pragma once

#include "frontier.h"

void jax_array_visit(uint64_t object, struct place place);
