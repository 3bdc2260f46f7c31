// The trampoline's entry points. A slot that points at stub N leads to function hook N.
#pragma once

#include "arch/hooked_call.h"

extern const char trampoline_stubs[MAX_FUNCTION_HOOKS][STUB_SIZE];
