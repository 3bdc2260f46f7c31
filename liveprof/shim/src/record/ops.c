#include "record/ops.h"

#include <stdio.h>
#include <string.h>

#define MAX_OPS 32768
#define OPERATOR_FLAG 0x8000  // In a cached id.
_Static_assert(NAME_KINDS *NAMES_PER_QUOTA < MAX_OPS, "the ops for the rest need room too");

struct names op_names;
uint16_t unsampled_op, pytorch_engine, nvtx_engine;
static struct name_quota quotas[NAME_KINDS];
static uint16_t overflow_op;

static struct text text_of(const char *name) {
    return (struct text){name, strnlen(name, MAX_NAME_LENGTH)};
}

bool ops_init(void) {
    if (!names_init(&op_names, MAX_OPS)) return false;
    overflow_op = names_intern(&op_names, text_of(OVERFLOW_NAME));
    unsampled_op = names_intern(&op_names, text_of("(op not sampled)"));
    pytorch_engine = names_intern(&op_names, text_of("pytorch"));
    nvtx_engine = names_intern(&op_names, text_of("nvtx"));
    return true;
}

uint16_t op_called(enum name_kind kind, uint16_t engine, struct text name) {
    return names_intern_in(&op_names, engine, name, &quotas[kind]) ?: overflow_op;
}

uint16_t marked_op(enum name_kind kind, const char *marks, const char *name) {
    char marked[MAX_NAME_LENGTH];
    snprintf(marked, sizeof marked, "%s%s", marks, name);
    uint16_t id = names_intern_in(&op_names, NO_NAME, text_of(marked), &quotas[kind]);
    if (id) return id;
    snprintf(marked, sizeof marked, "%s%s", marks, OVERFLOW_NAME);
    return names_intern(&op_names, text_of(marked)) ?: overflow_op;
}

bool is_numbered(const char *name) {
    // Autograd's nodes, such as MmBackward0, are few.
    return strpbrk(name, "0123456789") && !strstr(name, "Backward");
}

uint16_t label_named(uint16_t engine, const char *name) {
    return op_called(is_numbered(name) ? NUMBERED_LABEL_NAME : LABEL_NAME, engine, text_of(name));
}

// A label such as "request::8812" is none.
static bool is_operator_name(const char *name) {
    const char *separator = strstr(name, "::");
    return separator && !strpbrk(separator + 2, ": ") && !strspn(separator + 2, "0123456789");
}

COLD static uint16_t look_up(uint16_t engine, const char *name) {
    if (!is_operator_name(name)) return label_named(engine, name);
    return op_called(OPERATOR_NAME, engine, text_of(name)) | OPERATOR_FLAG;
}

struct op op_named(struct thread *thread, uint16_t engine, const char *name) {
    uint16_t *cached = &thread->op_cache[fib_hash((uintptr_t)name) >> (64 - OP_CACHE_BITS)];
    const struct name *known = names_get(&op_names, *cached & (OPERATOR_FLAG - 1));
    // The address is only a hint: the name of a range lives in a temporary.
    if (UNLIKELY(!known || known->group != engine || strcmp(known->bytes, name) != 0))
        *cached = look_up(engine, name);
    return (struct op){*cached & (OPERATOR_FLAG - 1), *cached & OPERATOR_FLAG};
}
