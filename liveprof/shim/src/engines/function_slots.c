#include "engines/function_slots.h"

#include <string.h>

#include "engines/trampoline.h"
#include "patch/libraries.h"
#include "patch/slots.h"
#include "python/python_api.h"

#define MAX_HOOK_SLOTS 16384

static uint32_t slot_count;
static struct hook_slot {
    struct slot slot;
    uint32_t hook;
    bool is_pythons;  // The slot is on Python's heap, and may be freed at exit.
} slots[MAX_HOOK_SLOTS];

static const char *add_slot(struct cursor row, uint32_t hook) {
    static struct library library;
    struct cursor column;
    unpack_array(row, UINT32_MAX, &column);
    uintptr_t start = unpack_uint(unpack_next(&column), UINT64_MAX);
    uintptr_t address = unpack_uint(unpack_next(&column), UINT64_MAX);
    void *resting_value = (void *)unpack_uint(unpack_next(&column), UINT64_MAX);
    if (*row.failed) return NULL;

    for (uint32_t i = 0; i < slot_count; i++)
        if (slots[i].hook == hook && (uintptr_t)slots[i].slot.address == address) return NULL;
    if (slot_count == MAX_HOOK_SLOTS) return "there are too many calls to hook";
    // The library is never closed, so that the slot stays mapped.
    bool is_there = start ? (library.start == start || library_open(&library, start)) &&
                                library_has_slot(&library, address)
                          : python_is_known();
    if (!is_there) return "a library has been unloaded";
    slots[slot_count] = (struct hook_slot){{(void **)address, resting_value}, hook, !start};
    RELEASE(slot_count, slot_count + 1);  // A fork may come at any time.
    return NULL;
}

const char *function_slots_prepare(struct cursor functions, struct function_set *wanted) {
    const char *problem = NULL;
    struct cursor item, row;
    for (uint32_t left = unpack_array(functions, UINT32_MAX, &item); left; left--) {
        struct cursor map = unpack_next(&item);
        uint32_t index = function_hook_intern(map);
        if (*map.failed) return NULL;
        if (index == MAX_FUNCTION_HOOKS) return "there are too many functions to hook";
        wanted->bits[index / 64] |= UINT64_C(1) << index % 64;
        for (uint32_t n = unpack_array(unpack_key(map, "slots"), MAX_HOOK_SLOTS, &row); n; n--)
            problem = add_slot(unpack_next(&row), index) ?: problem;
    }
    return problem;
}

const char *function_slots_apply(const struct function_set *wanted) {
    const char *problem = NULL;
    for (const struct hook_slot *each = slots; each < slots + slot_count; each++) {
        void *original = function_hooks[each->hook].original,
             *stub = (void *)trampoline_stubs[each->hook];
        if (each->is_pythons && python_is_finalizing()) continue;
        if (!function_set_has(wanted, each->hook)) slot_restore(&each->slot, original, stub);
        else if (!slot_take(&each->slot, original, stub)) problem = SLOT_NOT_WRITABLE;
        else if (LOAD(*each->slot.address) != stub)
            problem = "an engine's own hooks, another --probe or another tool already has them";
    }
    slots_protect();
    // Hooks become active only now, so that no call is seen without the calls inside it.
    for (size_t i = 0; i < LENGTH(wanted->bits); i++)
        RELEASE(active_functions.bits[i], wanted->bits[i]);
    return problem;
}

void function_slots_hide(uintptr_t address, size_t size, uint8_t *copy) {
    for (const struct hook_slot *each = slots; each < slots + slot_count; each++) {
        size_t offset = (uintptr_t)each->slot.address - address;
        const void *stub = trampoline_stubs[each->hook];
        if (offset < size && size - offset >= sizeof stub &&
            !memcmp(copy + offset, &stub, sizeof stub))
            memcpy(copy + offset, &function_hooks[each->hook].original, sizeof stub);
    }
}
