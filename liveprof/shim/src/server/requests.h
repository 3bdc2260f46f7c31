// Answers subscribers' requests. See `docs/protocol.md`.
#pragma once

#include "server/subscriber.h"

void request_handle(struct subscriber *subscriber, struct cursor request);

// Ends the subscriber's capture, and withdraws its spans and timed functions.
void requests_note_leaving(struct subscriber *subscriber);

// Replies to the subscriber's `instrument` request, if that has been carried out.
void requests_pass_on_answers(struct subscriber *subscriber);
