// Redirects a library's calls to a function by changing the pointers that they go through (its
// GOT entries). No code is patched, so a thread may be anywhere while this happens.
#pragma once

#include "common.h"

#define MAX_SLOTS 4

struct redirection {
    void *original;  // What the hook must call.
    void *hook;
    uint32_t count;
    struct slot {
        void **address;
        void *resting_value;
        bool is_read_only;
    } slots[MAX_SLOTS];
};

// Returns a problem, or NULL. Takes the dynamic loader's lock.
const char *redirection_find(struct redirection *redirection, void *library, const char *symbol);

// False if a slot could not be written. Does nothing to those that are already redirected.
bool redirection_apply(struct redirection *redirection);
void redirection_undo(struct redirection *redirection);
