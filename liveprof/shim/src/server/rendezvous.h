// The socket that viewers connect to, and how they find it. See `docs/protocol.md`.
// Callers hold the fork lock.
#pragma once

#include "base/descriptor.h"

bool rendezvous_open(void);
void rendezvous_close(void);

const struct descriptor *rendezvous_listener(void);
// Returns false if the target has closed any of these descriptors.
bool rendezvous_is_intact(void);

// Returns false if nobody was waiting, or if the peer may not subscribe.
bool rendezvous_accept(struct descriptor *connection);
