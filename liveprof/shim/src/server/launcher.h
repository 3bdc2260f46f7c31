// Joins `liveprof run`, whose side is `target/launch.py`. A launcher is an abstract socket.
#pragma once

#include "record/threads.h"

// Starts the shim, tells the launcher, and waits for the hooks for two seconds at most. If the
// launcher has gone, nothing is started.
EXPORTED void liveprof_join(const char *launcher);
// The same for the Python API, which has seen to the shim itself and follows no children.
EXPORTED void liveprof_await_hooks(const char *launcher);

// For an engine that loads us itself. Without a launcher, it starts the shim for a later attach.
// False if the shim cannot be used.
bool launcher_announce_engine(const char *name);
// NULL if none has.
const char *launcher_announced_engine(void);

// In a forked child, which may be about to call `unshare` or `exec`, and so must have no thread of
// ours. If this returns true, the hooks are to stay on, and the child joins at its first op or
// span.
bool launcher_follow_child(bool has_hooks);
void launcher_join_if_followed(void);
// Before the shim starts for any other reason. Returns whether there were hooks to take off.
bool launcher_stop_following(void);

// For the start of an op or a span.
static inline bool launcher_is_counting(void) {
    if (LIKELY(threads_epoch())) return true;
    launcher_join_if_followed();
    return false;
}
