#include "ops.h"

#include <string.h>

#define MAX_OPS 8192
#define OPERATOR_FLAG 0x8000  // In a cached id.
// Labels such as "request 8812" never stop coming, and must leave room for operators.
#define RANGES_PERCENT 50

struct names op_names;
uint16_t unsampled_op;
static uint16_t overflow_op;

bool ops_init(void) {
    static const char overflow_name[] = OVERFLOW_NAME;
    if (!names_init(&op_names, MAX_OPS)) return false;
    overflow_op =
        names_intern(&op_names, (struct text){overflow_name, sizeof overflow_name - 1}, 100);
    unsampled_op = range_named("(op not sampled)");
    return true;
}

static bool is_operator_name(const char *name) {
    const char *separator = strstr(name, "::");
    return separator && !strpbrk(separator + 2, ": ");
}

static uint16_t intern(const char *name, unsigned percent) {
    return names_intern(&op_names, (struct text){name, strnlen(name, MAX_NAME_LENGTH)}, percent);
}

uint16_t range_named(const char *name) {
    return intern(name, RANGES_PERCENT);
}

uint16_t range_or_overflow(const char *name) {
    return range_named(name) ?: overflow_op;
}

uint16_t op_called(struct text name) {
    return names_intern(&op_names, name, 100) ?: overflow_op;
}

COLD static uint16_t look_up(const char *name) {
    if (!is_operator_name(name)) return range_or_overflow(name);
    return (intern(name, 100) ?: overflow_op) | OPERATOR_FLAG;
}

struct op op_named(struct thread *thread, const char *name) {
    uint16_t *cached = &thread->op_cache[scatter((uintptr_t)name) >> (64 - OP_CACHE_BITS)];
    const struct name *known = names_get(&op_names, *cached & (OPERATOR_FLAG - 1));
    // The address is only a hint: the name of a range lives in a temporary.
    if (UNLIKELY(!known || strcmp(known->bytes, name) != 0)) *cached = look_up(name);
    return (struct op){*cached & (OPERATOR_FLAG - 1), *cached & OPERATOR_FLAG};
}
