// Answers subscribers' requests. See `docs/protocol.md`.
#pragma once

#include "server/subscriber.h"

void request_handle(struct subscriber *subscriber, struct cursor request);

// Withdraws all that it had asked for but its lease.
void requests_note_leaving(struct subscriber *subscriber);

// Replies to its `instrument` request, if that has been carried out.
void requests_pass_on_answers(struct subscriber *subscriber);
