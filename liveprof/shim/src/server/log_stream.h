// Sends each subscriber a simulation's single pushes and pops: the first million, or with an exact
// plan all of them.
#pragma once

#include "server/subscriber.h"

// A subscriber's outbox is only filled up to this with them.
#define LOG_BACKLOG (2u << 20)

// Call this when a subscriber has said hello.
void log_stream_begin(struct subscriber *subscriber);
// Queues whole blocks, and with `takes_few` the rest too. Returns whether anyone wants more.
bool log_stream_send(bool takes_few);
