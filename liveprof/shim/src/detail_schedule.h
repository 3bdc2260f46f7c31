// Decides when calls are detailed: when torch gathers their inputs and outputs for us.
//
// That costs as much again as timing them, and torch does it for every call while any callback
// asks, even a sampled one. So a busy target is only detailed for one stretch of each tick.
#pragma once

#include "common.h"

void details_reset(void);

// Fits the stretch to the rate of calls in the tick that has just ended.
void details_plan_tick(uint64_t calls, uint64_t span, bool is_exact);

// By clock_monotonic().
bool details_are_due(uint64_t now);
uint64_t details_next_change(uint64_t now);

// From any thread: how many calls each detailed one stands for.
uint32_t details_weight(void);
