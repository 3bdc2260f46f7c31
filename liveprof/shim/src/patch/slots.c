#include "patch/slots.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/cpu.h"
#include "base/pages.h"
#include "patch/imports.h"
#include "patch/libraries.h"

static void *open_page;      // We have made it writable.
static void *writable_page;  // It was just found to be so.

static bool are_in_one_library(const void *first, const void *second) {
    Dl_info one, other;
    return dladdr(first, &one) && dladdr(second, &other) && one.dli_fbase == other.dli_fbase;
}

static void add_slots(struct redirection *redirection, void *library, const char *symbol) {
    struct imports imports = imports_of(library, symbol, strlen(symbol) + 1);
    for (void **address; redirection->count < MAX_SLOTS && (address = imports_next(&imports));) {
        struct library caller;  // It is never closed, so that the slot stays mapped.
        if (!library_open_around(&caller, address)) continue;
        redirection->slots[redirection->count] = (struct slot){address, LOAD(*address)};
        RELEASE(redirection->count, redirection->count + 1);  // A fork may come at any time.
    }
}

const char *redirection_find(struct redirection *redirection, void *library, const char *symbol) {
    void *function = dlsym(library, symbol);
    redirection->count = 0;
    if (!function) return "the engine lacks a function that liveprof hooks";
    add_slots(redirection, library, symbol);
    if (!redirection->count) return "this build of the engine calls its allocator directly";

    // Another tool's hook is called in turn. But a slot that is not bound yet points at the
    // library's own resolver stub, and calling that would overwrite our hook.
    const struct slot *first = &redirection->slots[0];
    bool is_unbound = are_in_one_library(first->resting_value, first->address);
    STORE(redirection->original, is_unbound ? function : first->resting_value);
    return NULL;
}

void redirection_extend(struct redirection *redirection, void *library, const char *symbol) {
    uint32_t first = redirection->count;
    add_slots(redirection, library, symbol);
    // A slot that another tool has taken is left to it.
    for (struct slot *slot = redirection->slots + first;
         slot < redirection->slots + redirection->count; slot++)
        if (!are_in_one_library(slot->resting_value, slot->address))
            slot->resting_value = redirection->original;
}

void slots_protect(void) {
    if (open_page) mprotect(open_page, arch_page_bytes(), PROT_READ);
    open_page = writable_page = NULL;
}

// The program or another tool may have changed the page's protection, so we ask the kernel. This
// futex operation adds 0 to the word, and fails if it is not writable. It wakes nobody.
static bool is_writable(void **address) {
    int nobody = 0, add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address, add_zero) >= 0;
}

static bool replace(const struct slot *slot, void *from, void *to) {
    if (LOAD(*slot->address) != from) return true;
    void *page = (void *)PAGE_START(slot->address);
    if (page != writable_page && !is_writable(slot->address)) {
        slots_protect();
        if (mprotect(page, arch_page_bytes(), PROT_READ | PROT_WRITE) != 0) return false;
        open_page = page;
    }
    writable_page = page;
    CAS(*slot->address, from, to);
    return true;
}

bool slot_take(const struct slot *slot, void *original, void *hook) {
    return replace(slot, slot->resting_value, hook) && replace(slot, original, hook);
}

void slot_restore(const struct slot *slot, void *original, void *hook) {
    replace(slot, hook, original);
}

bool redirection_apply(struct redirection *redirection) {
    bool is_taken = true;
    for (uint32_t i = 0; is_taken && i < redirection->count; i++)
        is_taken = slot_take(&redirection->slots[i], redirection->original, redirection->hook);
    slots_protect();
    return is_taken;
}

void redirection_undo(struct redirection *redirection) {
    for (uint32_t i = 0; i < redirection->count; i++)
        slot_restore(&redirection->slots[i], redirection->original, redirection->hook);
    slots_protect();
}
