// Talks to the launcher, an abstract socket on which `liveprof run` or the Python API hears of
// processes that are ready for hooks. Its side is `attach/connect/launch.py`.
#pragma once

#include "base/common.h"

// Returns a connection, or -1 if the launcher has gone.
int launcher_connect(const char *name);
// Asks the launcher to hook this process, waits for that for 2 seconds at most, and closes the
// connection.
void launcher_greet(int connection);
