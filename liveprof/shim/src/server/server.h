// The shim's thread: its start, its loop, and its end.
#pragma once

#include "base/common.h"

// For the injector: serves viewers on the calling thread, and returns once the last has gone.
EXPORTED void liveprof_serve(size_t stack_size);
// The same on a new thread, for a borrowed thread of a process that has the library already.
EXPORTED void liveprof_resume(size_t stack_size);

// The injector reads this.
EXPORTED extern struct liveprof_status {
    uint64_t attempts;    // How often a start has got as far as listening, or failed to.
    const char *problem;  // Of the last attempt, or NULL.
} liveprof_status;

// For a program that loads the shim itself. The thread stays, so that viewers need no ptrace.
// Returns a problem, or NULL as soon as viewers can connect.
EXPORTED const char *liveprof_start(void);

// After a start, which another thread may be in the middle of: whether hooks can be used.
bool server_await_tables(void);

// From any thread: makes the loop look around.
void server_wake(void);

// Exit handlers run newest first. Call once an engine is hooked, so that ours comes before the
// destructors of what we call.
void server_exit_before_engine(void);

// Ends the thread but keeps its viewers. If it returns true, server_resume() must follow soon.
bool server_pause(void);
void server_resume(void);

// With the fork lock held.
void server_forget_after_fork(void);
