// The calls of timed functions that have begun and not ended.
//
// Generators and coroutines overlap and move between threads, so a call is kept under a key: its
// frame, or the response that it still streams. Only one thread at a time works on one key.
#pragma once

#include "base/common.h"

struct open_call {
    uint64_t start;
    uint64_t awaiting;      // The time for which it was suspended, before `suspended_at`.
    uint64_t suspended_at;  // It is 0 while the call runs.
    uint16_t span;
    bool is_nested, has_raised;
};

// Returns false if there is no memory.
bool open_call_put(const void *key, struct open_call call);
// Returns false if there is no such call, as when it began before the timing did.
bool open_call_take(const void *key, struct open_call *call);

void open_call_suspend(const void *key);
void open_call_resume(const void *key);

// Counts a call that was taken, as ending now.
void open_call_count(struct open_call call);
