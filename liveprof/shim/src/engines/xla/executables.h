// Names the calls of jitted functions.
#pragma once

#include "engines/hooks/function_hooks.h"

// The hook's helper is the executable's `name()`.
uint16_t xla_name_executable(const struct function_hook *hook, const void *executable);
