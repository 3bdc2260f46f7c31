// Held while hooks or descriptors change, and across every fork. A child forked in the middle of a
// change would inherit the engine's lock, held by a thread that it does not have, and hang.
//
// A forking thread of the target waits for it, so never block, or call the dynamic loader, under
// it.
#pragma once

#include <stdbool.h>

void fork_lock(void);
void fork_unlock(void);

// glibc does not free the lock of `atexit` in a child, which would then hang when it exits.
bool fork_safe_atexit(void (*handler)(void));
