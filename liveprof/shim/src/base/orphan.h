// Starts a process that is not the caller's child.
//
// The program gets no SIGCHLD for it, `wait()` neither returns it nor waits for it, and no fork
// handler runs. The kernel gives it to init, or to the nearest subreaper.
#pragma once

// Its standard input is `channel`, and its output is discarded. The calling thread must have all
// signals blocked. Returns 0 or an errno.
int orphan_start(char *const command[], char *const environment[], int channel);
