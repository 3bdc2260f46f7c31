// The fork lock is held while hooks or descriptors change, and across every fork. A child forked in
// the middle of a change would inherit the engine's lock in its locked state, and hang.
//
// A forking thread of the target waits for this lock. So never block while holding it, and never
// call the dynamic loader.
#pragma once

#include <stdbool.h>

void fork_lock(void);
void fork_unlock(void);

// Calls atexit() under the fork lock. A child that was forked during atexit() would inherit glibc's
// lock in its locked state, and hang when it exits.
bool fork_safe_atexit(void (*handler)(void));
// The same for a handler that is told the exit status. Only glibc has those, so it may never run.
void fork_safe_on_exit(void (*handler)(int status, void *unused));
