// The server thread: one `poll` loop that accepts viewers, answers them, and sends ticks.
#pragma once

#include "base/common.h"

// Registers the exit handler that sends the last counts.
bool server_watch_exit(void);

// Takes the right to run the server. Returns false if another thread has it.
bool server_claim(void);
// Gives that right back after a start has failed.
void server_release(void);
bool server_is_claimed(void);

// Opens the sockets of a claimed server. Viewers can connect as soon as this returns true.
bool server_open(void);
// Keeps the server running after its last viewer has gone.
void server_stay_resident(void);

// Has it stop as soon as it has no viewer, without waiting for a first one.
void server_expect_no_viewer(void);

// Runs an open server on the calling thread, until it stops or pauses.
void *server_run(void *unused);
// Runs it on a new thread. If that cannot be started, it closes the server and returns false.
bool server_start_thread(void);

// Ends the thread but keeps its viewers. If it returns true, server_resume() must follow soon.
bool server_pause(void);
void server_resume(void);

// The caller holds the fork lock.
void server_forget_after_fork(void);
