#include "memory/allocator_hooks.h"

#include <dlfcn.h>

#include "memory/allocations.h"
#include "patch/slots.h"

static void *allocate_hook(size_t bytes);
static void free_hook(void *address);

static struct redirection allocating = {.hook = (void *)allocate_hook};
static struct redirection freeing = {.hook = (void *)free_hook};
static bool is_found;
HOT_DATA static bool is_installed;

// An out-of-memory exception unwinds through this frame, so it holds nothing across the call.
HOT static void *allocate_hook(size_t bytes) {
    void *address = ((void *(*)(size_t))redirection_original(&allocating))(bytes);
    if (LIKELY(address && ACQUIRE(is_installed))) allocation_made(address, bytes, NULL, CPU);
    return address;
}

HOT static void free_hook(void *address) {
    void (*original)(void *) = redirection_original(&freeing);
    if (address && ACQUIRE(is_installed)) allocation_freeing(address, CPU);
    original(address);
}

const char *allocator_hooks_find(const struct allocator_plan *plan) {
    // Look only once. Later, the slots could hold a tool that chains to us, and the two hooks would
    // call each other for ever.
    if (is_found) return NULL;
    void *library = dlopen(plan->library, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return "the engine's library is not loaded";
    const char *problem = redirection_find(&allocating, library, plan->allocate);
    if (!problem) problem = redirection_find(&freeing, library, plan->free);
    is_found = !problem;
    return problem;
}

const char *allocator_hooks_install(void) {
    RELEASE(is_installed, true);
    // Frees are hooked first, because an allocation seen without its free would look like a leak.
    if (redirection_apply(&freeing) && redirection_apply(&allocating)) return NULL;
    allocator_hooks_remove();
    return SLOT_NOT_WRITABLE;
}

void allocator_hooks_remove(void) {
    STORE(is_installed, false);
    redirection_undo(&allocating);
    redirection_undo(&freeing);
}
