// Lets any thread wake the server's loop from its `poll`.
#pragma once

#include "base/descriptor.h"

// The caller of these two holds the fork lock.
bool wakeup_open(void);
void wakeup_close(void);

// From any thread. It takes the fork lock, and does nothing while the server is not running.
void wakeup_send(void);

// The descriptor to poll.
const struct descriptor *wakeup_reader(void);
void wakeup_receive(void);
