// Answers subscribers' requests. See `docs/protocol.md`.
#pragma once

#include "subscriber.h"

void request_handle(struct subscriber *subscriber, struct cursor request);

// Replies to whoever is waiting for the guest, if it has finished.
void requests_deliver_guest_result(void);
