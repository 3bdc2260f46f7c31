// Joins `liveprof run`, whose side is `target/launch.py`.
#pragma once

#include "common.h"

// Starts the shim, and tells the launcher at this abstract socket. If it `waits`, that is for the
// hooks, and for two seconds at most. False if the launcher has gone; then nothing is started.
EXPORTED bool liveprof_join(const char *launcher, bool waits);

// For an engine that loads us itself. Without a launcher, it starts the shim for a later attach.
// False if the shim cannot be used.
bool launcher_announce_engine(const char *name);
// NULL if none has.
const char *launcher_announced_engine(void);
