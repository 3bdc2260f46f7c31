// The stream of ticks and keyframes, which runs while anybody subscribes.
#pragma once

#include "server/subscriber.h"

// Call this after a subscriber has come or gone.
struct plan_problems stream_follow_leases(void);
// Gives a subscriber other hooks.
struct plan_problems stream_change_lease(struct subscriber *subscriber, struct hook_set hooks);
void stream_forget_after_fork(void);

// Returns the time of the next tick, by clock_monotonic().
uint64_t stream_next_tick(void);
void stream_tick(bool is_final);
// Tells the subscribers that have had the last tick that nothing is left to salvage. A negative
// status is unknown.
void stream_say_goodbye(int exit_status);
