// Redirects a library's calls to a function by changing the pointers that they go through (its
// GOT entries and vtables). No code is patched, so a thread may be anywhere while this happens.
#pragma once

#include "arch/cpu.h"
#include "base/common.h"

#define MAX_SLOTS 64
#define SLOT_NOT_WRITABLE "the kernel refused to make the engine's function pointers writable"

struct slot {
    void **address;
    void *resting_value;  // The function, or the stub that would bind it at its first call.
};

// slot_take() returns false if the kernel refuses. Both functions leave a slot alone if another
// tool has taken it since: our hook then stays in that tool's chain, inert. Both may leave a page
// writable until slots_protect().
bool slot_take(const struct slot *slot, void *original, void *hook);
void slot_restore(const struct slot *slot, void *original, void *hook);
void slots_protect(void);

// For a hook written in C, of a function that a library calls by name.
struct redirection {
    void *original;  // What the hook must call.
    void *hook;
    uint32_t count;
    struct slot slots[MAX_SLOTS];
};

// A hook begins with this, so that it sees all that was stored before its slots were taken.
static inline void *redirection_original(const struct redirection *redirection) {
    arch_order_loads();
    return LOAD(redirection->original);
}

// Returns a problem, or NULL. Takes the dynamic loader's lock.
const char *redirection_find(struct redirection *redirection, void *library, const char *symbol);
// Adds the slots of another library that calls the function. It takes that lock too.
void redirection_extend(struct redirection *redirection, void *library, const char *symbol);

// Returns false if a slot could not be written. Slots that are already redirected stay so.
bool redirection_apply(struct redirection *redirection);
void redirection_undo(struct redirection *redirection);
