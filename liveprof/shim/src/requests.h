// Answers subscribers' requests. See `docs/protocol.md`.
#pragma once

#include "subscriber.h"

void request_handle(struct subscriber *subscriber, struct cursor request);

// Stops what it was waiting for, and takes over its undoing.
void requests_note_leaving(struct subscriber *subscriber);

// Replies to whoever is waiting for the guest, if it has finished, and starts what is to be undone.
void requests_tend_guest(void);

void requests_forget_after_fork(void);
