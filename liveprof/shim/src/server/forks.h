// What becomes of the shim when the target forks. The child has no thread or descriptor of ours.
#pragma once

#include "base/common.h"

bool forks_watch(void);

// From now on, a child that is forked while hooks are on is followed: it keeps the hooks, and calls
// `join` at its first op or span. It cannot start a thread sooner, because it may be about to call
// `unshare` or `exec`.
void forks_follow_children(void (*join)(void));
// Takes off the hooks that a followed child has kept. Call it before the shim starts for any
// reason. Returns whether this process was being followed.
bool forks_stop_following(void);
