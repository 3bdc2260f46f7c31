// The socket that viewers connect to, and how they find it. See `docs/protocol.md`.
// Callers hold the fork lock.
#pragma once

#include "base/descriptor.h"

bool rendezvous_open(void);
void rendezvous_close(void);

const struct descriptor *rendezvous_listener(void);
// False if the target has closed any of its descriptors.
bool rendezvous_is_intact(void);

// False if nobody was waiting, or the caller may not subscribe.
bool rendezvous_accept(struct descriptor *connection);
