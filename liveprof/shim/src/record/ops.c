#include "record/ops.h"

#include <string.h>

#include "record/sampling.h"

// The group of names that start with a `struct op_tag`. It is too large to be an engine's id.
#define TAGGED_GROUP UINT16_MAX
#define OPERATOR_FLAG 0x8000  // This bit is only set in a thread's cache of ids.
_Static_assert(NAME_KINDS *NAMES_PER_QUOTA < MAX_OPS, "the ops for the rest need room too");

struct names op_names;
uint16_t pytorch_engine, nvtx_engine;
static struct name_quota quotas[NAME_KINDS];
static uint16_t overflow_op;

static struct text text_of(const char *name) {
    return (struct text){name, strnlen(name, MAX_NAME_LENGTH)};
}

static void write_op_name(struct batch *batch, uint32_t id, const struct name *name);

static void log_op_name(uint32_t id, const struct name *name) {
    counter_file_log_name(write_op_name, id, name);
}

bool ops_init(void) {
    if (!names_init(&op_names, MAX_OPS)) return false;
    op_names.on_new = log_op_name;
    overflow_op = names_intern(&op_names, text_of(OVERFLOW_NAME));
    pytorch_engine = names_intern(&op_names, text_of("pytorch"));
    nvtx_engine = names_intern(&op_names, text_of("nvtx"));
    return true;
}

uint16_t op_called(enum name_kind kind, uint16_t engine, struct text name) {
    return names_intern_in(&op_names, engine, name, &quotas[kind]) ?: overflow_op;
}

static uint16_t intern_tagged(struct op_tag tag, const char *name, struct name_quota *quota) {
    char tagged[MAX_NAME_LENGTH];
    size_t length = strnlen(name, sizeof tagged - sizeof tag);
    memcpy(tagged, &tag, sizeof tag);
    memcpy(tagged + sizeof tag, name, length);
    return names_intern_in(&op_names, TAGGED_GROUP, (struct text){tagged, sizeof tag + length},
                           quota);
}

uint16_t tagged_op(enum name_kind kind, struct op_tag tag, const char *name) {
    return intern_tagged(tag, name, &quotas[kind]) ?: intern_tagged(tag, OVERFLOW_NAME, NULL) ?: overflow_op;
}

bool is_numbered(const char *name) {
    // Autograd's nodes, such as MmBackward0, are few.
    return strpbrk(name, "0123456789") && !strstr(name, "Backward");
}

uint16_t label_named(uint16_t engine, const char *name) {
    return op_called(is_numbered(name) ? NUMBERED_LABEL_NAME : LABEL_NAME, engine, text_of(name));
}

// A label such as "request::8812" is not an operator.
static bool is_operator_name(const char *name) {
    const char *separator = strstr(name, "::");
    return separator && !strpbrk(separator + 2, ": ") && !strspn(separator + 2, "0123456789");
}

COLD static uint16_t look_up(uint16_t engine, const char *name) {
    if (!is_operator_name(name)) return label_named(engine, name);
    return op_called(OPERATOR_NAME, engine, text_of(name)) | OPERATOR_FLAG;
}

struct op op_named(struct thread *thread, uint16_t engine, const char *name) {
    uint16_t *cached = &thread->tables->op_cache[fib_hash((uintptr_t)name) >> (64 - OP_CACHE_BITS)];
    uint16_t found = *cached;
    const struct name *known = names_get(&op_names, found & (OPERATOR_FLAG - 1));
    // The address is only a hint: the name of a range lives in a temporary.
    if (UNLIKELY(!known || known->group != engine || strcmp(known->bytes, name) != 0))
        *cached = found = look_up(engine, name);
    return (struct op){found & (OPERATOR_FLAG - 1), found & OPERATOR_FLAG};
}

static void write_op_name(struct batch *batch, uint32_t id, const struct name *name) {
    static const char *const kinds[] = {
        [NOT_A_SPAN] = "op",          [USER_SPAN] = "span",       [STEP_SPAN] = "step",
        [FUNCTION_SPAN] = "function", [REQUEST_SPAN] = "request", [COPY_SPAN] = "copy",
        [ROUTE_SPAN] = "route",
    };
    struct op_tag tag = {0};
    struct text text = name_text(name);
    if (name->group == TAGGED_GROUP) {
        memcpy(&tag, text.bytes, sizeof tag);
        text = (struct text){text.bytes + sizeof tag, text.length - sizeof tag};
    }
    const struct name *engine = names_get(&op_names, name->group);
    batch_event(batch, "op_name", 5);
    pack_uint(batch->out, id);
    pack_text(batch->out, text);
    pack_device(batch->out, tag.device);
    pack_string(batch->out, kinds[tag.span_kind]);
    pack_string(batch->out, engine ? engine->bytes : NULL);
}

uint32_t ops_write_names(struct batch *batch, uint32_t reported) {
    return batch_new_names(batch, &op_names, reported, write_op_name);
}
