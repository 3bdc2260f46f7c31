// Evaluates a viewer's Python expression in the target, one at a time. Waiting for the GIL can take
// for ever, so each gets a thread of its own and the stream of events never depends on it.
#pragma once

#include "packer.h"

// Returns a problem, or NULL. `on_done` is called from the guest's thread.
const char *guest_start(const char *library, struct text expression, void (*on_done)(void));

// True from guest_start() until guest_finish().
bool guest_is_busy(void);

// Asks a running expression to stop: its next call of `pause()` returns False.
void guest_cancel(void);

// If the expression has ended, moves the str that it gave into `result` and returns true.
// `result->failed` is set if it raised.
bool guest_finish(struct packer *result);

// Whether we will hear of Python's exit before its threads are torn down.
bool guest_watches_exit(void);

void guest_forget_after_fork(void);
