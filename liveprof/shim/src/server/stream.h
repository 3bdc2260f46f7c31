// The stream of ticks and keyframes, which runs while anybody subscribes.
#pragma once

#include "server/hooks.h"

// Call this after a subscriber has come, has gone, or has leased another plan.
struct plan_problems stream_follow_leases(void);
void stream_forget_after_fork(void);

// Returns the time of the next tick, by clock_monotonic().
uint64_t stream_next_tick(void);
void stream_tick(bool is_final);
