// Samples the times of a probe that is tiny and called very often. Unlike an engine's ops, such a
// function may take far less time than its hook. Every call of it is still counted.
#pragma once

#include "engines/hooks/function_hooks.h"

// Returns true if this call is not to be timed, after counting it with the times of the last that
// was. It calls nothing of libc's, which would clear the wide vector registers.
bool probe_skip(size_t hook);
// Call this just before a timed call ends.
void probe_note_end(struct thread *thread, size_t hook, const void *token, uint64_t now);
