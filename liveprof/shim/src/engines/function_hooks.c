#include "engines/function_hooks.h"

#include <cpuid.h>
#include <string.h>

#include "patch/libraries.h"
#include "patch/slots.h"
#include "python/python_api.h"
#include "wire/plan.h"

#define MAX_SITE_SLOTS 16384

struct site sites[MAX_SITES];
struct site_set active_sites;

static uint32_t site_count, slot_count;
static struct site_slot {
    struct slot slot;
    uint32_t site;
    bool is_pythons;  // It is on the heap, and may go with the interpreter.
} slots[MAX_SITE_SLOTS];

static enum reading reading_named(struct cursor value) {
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
    for (enum reading reading = 0; reading < LENGTH(names); reading++)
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

static void read_site(struct cursor map, struct site *site) {
    memset(site, 0, sizeof *site);  // Padding too, since sites are compared whole.
    site->original = (void *)unpack_uint(unpack_key(map, "function"), UINT64_MAX);
    site->address = unpack_uint(unpack_key(map, "address"), UINT64_MAX);
    site->reading = reading_named(unpack_key(map, "reading"));
    site->argument = (uint32_t)unpack_uint(unpack_key(map, "argument"), REGISTER_ARGUMENTS - 1);
    site->offset = (uint32_t)unpack_uint(unpack_key(map, "offset"), MAX_OFFSET);
    site->engine = name_in(unpack_key(map, "engine"), NO_NAME);
    site->op.id = name_in(unpack_key(map, "name"), site->engine);
    site->op.is_operator = unpack_bool(unpack_key(map, "is_operator"));
    site->role = name_in(unpack_key(map, "role"), NO_NAME);
    site->merges = unpack_bool(unpack_key(map, "merges"));
    site->has_modules = unpack_bool(unpack_key(map, "has_modules"));
    site->is_root = unpack_bool(unpack_key(map, "is_root"));
    site->is_opaque = unpack_bool(unpack_key(map, "is_opaque")) && has_wide_vectors();
    site->is_sampled = site->op.is_operator || unpack_bool(unpack_key(map, "is_opaque"));
    site->is_on_gpu = unpack_bool(unpack_key(map, "is_on_gpu"));
    unpack_string(unpack_key(map, "label"), site->label, sizeof site->label);
    plan_read_dtypes(unpack_key(map, "dtypes"), site->dtypes, MAX_SITE_DTYPES);
}

// MAX_SITES if there is no room.
static uint32_t index_of(const struct site *site) {
    uint32_t index = 0;
    while (index < site_count && memcmp(&sites[index], site, sizeof *site)) index++;
    if (index == site_count && index < MAX_SITES) memcpy(&sites[site_count++], site, sizeof *site);
    return index;
}

static const char *add_slot(struct cursor row, uint32_t site) {
    static struct library library;
    struct cursor column;
    unpack_array(row, UINT32_MAX, &column);
    uintptr_t start = unpack_uint(unpack_next(&column), UINT64_MAX);
    uintptr_t address = unpack_uint(unpack_next(&column), UINT64_MAX);
    void *resting_value = (void *)unpack_uint(unpack_next(&column), UINT64_MAX);
    if (*row.failed) return NULL;

    for (uint32_t i = 0; i < slot_count; i++)
        if (slots[i].site == site && (uintptr_t)slots[i].slot.address == address) return NULL;
    if (slot_count == MAX_SITE_SLOTS) return "there are too many calls to hook";
    // It is never closed, so that the slot stays there.
    bool is_there = start ? (library.start == start || library_open(&library, start)) &&
                                library_has_slot(&library, address)
                          : python_is_known();
    if (!is_there) return "a library has been unloaded";
    slots[slot_count] = (struct site_slot){{(void **)address, resting_value}, site, !start};
    RELEASE(slot_count, slot_count + 1);  // A fork may come at any time.
    return NULL;
}

const char *sites_prepare(struct cursor functions, struct site_set *wanted) {
    const char *problem = NULL;
    struct cursor item, row;
    for (uint32_t left = unpack_array(functions, UINT32_MAX, &item); left; left--) {
        struct cursor map = unpack_next(&item);
        struct site site;
        read_site(map, &site);
        if (*map.failed) return NULL;
        uint32_t index = index_of(&site);
        if (index == MAX_SITES) return "there are too many functions to hook";
        wanted->bits[index / 64] |= UINT64_C(1) << index % 64;
        for (uint32_t n = unpack_array(unpack_key(map, "slots"), MAX_SITE_SLOTS, &row); n; n--)
            problem = add_slot(unpack_next(&row), index) ?: problem;
    }
    return problem;
}

const char *sites_apply(const struct site_set *wanted) {
    const char *problem = NULL;
    for (const struct site_slot *each = slots; each < slots + slot_count; each++) {
        void *original = sites[each->site].original, *stub = (void *)trampoline_stubs[each->site];
        if (each->is_pythons && python_is_finalizing()) continue;
        if (!site_is_in(wanted, each->site)) slot_restore(&each->slot, original, stub);
        else if (!slot_take(&each->slot, original, stub))
            problem = "the kernel refused to unprotect the engine's pointers";
        else if (LOAD(*each->slot.address) != stub)
            problem = "an engine's own hooks, another --probe or another tool already has them";
    }
    slots_protect();
    // Only now, so that no call is seen without the ones inside it.
    for (size_t i = 0; i < LENGTH(wanted->bits); i++)
        RELEASE(active_sites.bits[i], wanted->bits[i]);
    return problem;
}

bool sites_count_memory(const struct site_set *these, const struct site_set *those) {
    for (uint32_t i = 0; i < site_count; i++)
        if (is_of_allocator(sites[i].reading) && site_is_in(these, i) && !site_is_in(those, i))
            return true;
    return false;
}

void sites_hide(uintptr_t address, size_t size, uint8_t *copy) {
    for (const struct site_slot *each = slots; each < slots + slot_count; each++) {
        size_t offset = (uintptr_t)each->slot.address - address;
        const void *stub = trampoline_stubs[each->site];
        if (offset < size && size - offset >= sizeof stub &&
            !memcmp(copy + offset, &stub, sizeof stub))
            memcpy(copy + offset, &sites[each->site].original, sizeof stub);
    }
}
