// The shim's thread: its start, its loop, and what becomes of it at a fork or an exit.
#pragma once

#include "common.h"

// Serves viewers on the calling thread, for as long as the process lives. Returns a problem if it
// cannot start, and NULL if another thread is serving or the target has closed our descriptors.
EXPORTED const char *liveprof_serve(void);

// The same on a new thread. Returns as soon as viewers can connect.
EXPORTED const char *liveprof_start(void);

// After a start, which another thread may be in the middle of: whether hooks can be used.
bool server_await_tables(void);

// From any thread: makes the loop look around.
void server_wake(void);

// Exit handlers run newest first. Call once an engine is hooked, so that ours comes before the
// destructors of what we call.
void server_exit_before_engine(void);
