// Talks to the launcher, an abstract socket on which `liveprof run` or the Python API hears of
// processes that are ready for hooks. Its side is `attach/connect/launch.py`.
#pragma once

#include "base/common.h"

#define MAX_LAUNCHER_NAME 108  // The size of `sun_path`.

// Returns a connection, or -1 if the launcher has gone.
int launcher_connect(const char *name);
// Asks the launcher to hook this process, and closes the connection. If `waits` is true, it first
// waits until the hooks are on, for 2 seconds at most.
void launcher_greet(int connection, bool waits);
