#include "engines/function_hooks.h"

#include <cpuid.h>
#include <string.h>

#include "patch/libraries.h"
#include "patch/slots.h"
#include "python/python_api.h"
#include "wire/plan.h"

#define MAX_HOOK_SLOTS 16384

struct function_hook function_hooks[MAX_FUNCTION_HOOKS];
struct function_set active_functions;

static uint32_t hook_count, slot_count;
static struct hook_slot {
    struct slot slot;
    uint32_t hook;
    bool is_pythons;  // It is on the heap, and may go with the interpreter.
} slots[MAX_HOOK_SLOTS];

static enum hook_reading reading_named(struct cursor value) {
    static const char *const names[] = {"",
                                        "allocation",
                                        "free",
                                        "free by reference",
                                        "memory report",
                                        "failure report",
                                        "shape",
                                        "search",
                                        "tokens",
                                        "name",
                                        "ort kernel",
                                        "team",
                                        "step",
                                        "destruction"};
    for (enum hook_reading reading = 0; reading < LENGTH(names); reading++)
        if (text_equals(unpack_text(value), names[reading])) return reading;
    *value.failed = true;
    return READ_NOTHING;
}

static uint16_t name_in(struct cursor value, uint16_t engine) {
    struct text name = unpack_text(value);
    return name.length && !*value.failed ? op_called(NAMED_BY_VIEWER, engine, name) : NO_NAME;
}

static bool has_wide_vectors(void) {
    static unsigned eax, ebx, ecx, edx;
    if (!eax) __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    return ecx & bit_OSXSAVE && ecx & bit_AVX;
}

static void read_hook(struct cursor map, struct function_hook *hook) {
    memset(hook, 0, sizeof *hook);  // Padding too, since sites are compared whole.
    hook->original = (void *)unpack_uint(unpack_key(map, "function"), UINT64_MAX);
    hook->address = unpack_uint(unpack_key(map, "address"), UINT64_MAX);
    hook->reading = reading_named(unpack_key(map, "reading"));
    hook->argument = (uint32_t)unpack_uint(unpack_key(map, "argument"), REGISTER_ARGUMENTS - 1);
    hook->offset = (uint32_t)unpack_uint(unpack_key(map, "offset"), MAX_OFFSET);
    hook->engine = name_in(unpack_key(map, "engine"), NO_NAME);
    hook->op.id = name_in(unpack_key(map, "name"), hook->engine);
    hook->op.is_operator = unpack_bool(unpack_key(map, "is_operator"));
    hook->role = name_in(unpack_key(map, "role"), NO_NAME);
    hook->merges = unpack_bool(unpack_key(map, "merges"));
    hook->has_modules = unpack_bool(unpack_key(map, "has_modules"));
    hook->is_root = unpack_bool(unpack_key(map, "is_root"));
    hook->is_opaque = unpack_bool(unpack_key(map, "is_opaque")) && has_wide_vectors();
    hook->is_sampled = hook->op.is_operator || unpack_bool(unpack_key(map, "is_opaque"));
    hook->is_on_gpu = unpack_bool(unpack_key(map, "is_on_gpu"));
    unpack_string(unpack_key(map, "label"), hook->label, sizeof hook->label);
    plan_read_dtypes(unpack_key(map, "dtypes"), hook->dtypes, MAX_HOOK_DTYPES);
}

// MAX_FUNCTION_HOOKS if there is no room.
static uint32_t index_of(const struct function_hook *hook) {
    uint32_t index = 0;
    while (index < hook_count && memcmp(&function_hooks[index], hook, sizeof *hook)) index++;
    if (index == hook_count && index < MAX_FUNCTION_HOOKS)
        memcpy(&function_hooks[hook_count++], hook, sizeof *hook);
    return index;
}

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
    // It is never closed, so that the slot stays there.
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
        struct function_hook hook;
        read_hook(map, &hook);
        if (*map.failed) return NULL;
        uint32_t index = index_of(&hook);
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
        else if (!slot_take(&each->slot, original, stub))
            problem = "the kernel refused to unprotect the engine's pointers";
        else if (LOAD(*each->slot.address) != stub)
            problem = "an engine's own hooks, another --probe or another tool already has them";
    }
    slots_protect();
    // Only now, so that no call is seen without the ones inside it.
    for (size_t i = 0; i < LENGTH(wanted->bits); i++)
        RELEASE(active_functions.bits[i], wanted->bits[i]);
    return problem;
}

bool function_set_adds_allocator(const struct function_set *these,
                                 const struct function_set *those) {
    for (uint32_t i = 0; i < hook_count; i++)
        if (is_of_allocator(function_hooks[i].reading) && function_set_has(these, i) &&
            !function_set_has(those, i))
            return true;
    return false;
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
