#include "engines/xla/names.h"

#include <stdio.h>
#include <string.h>

#include "base/pages.h"
#include "record/modules.h"

#define CACHED_THUNK_BITS 14
#define MAX_PART 255

// These two are libstdc++'s.
struct string_view {
    size_t length;
    const char *bytes;
};

struct string {
    const char *bytes;
    size_t length;
    union {
        size_t capacity;
        char short_text[16];
    };
};

struct thunk {
    const void *vtable;
    int kind;
    struct string instruction, function;
    int64_t function_id;  // Each compile has its own.
};

union cached_thunk {
    struct {
        uint32_t tag;
        uint16_t op, module;
    };
    uint64_t word;  // An entry is one word, so racing threads cannot tear it.
};

static uint64_t thunks[1 << CACHED_THUNK_BITS];

// The layout is private, so nothing is taken on trust.
static bool is_string(const struct string *text) {
    if (!text->length || text->length > MAX_PART) return false;
    bool is_there = text->bytes == text->short_text
                        ? text->length < sizeof text->short_text
                        : text->capacity >= text->length && is_readable(text->bytes) &&
                              is_readable(text->bytes + text->length);
    return is_there && strnlen(text->bytes, text->length + 1) == text->length;
}

COLD static union cached_thunk read_names(const struct function_hook *hook,
                                          const struct thunk *thunk) {
    if (!is_string(&thunk->instruction) || !is_string(&thunk->function))
        return (union cached_thunk){.op = hook->op.id};
    const char *instruction = thunk->instruction.bytes;
    char path[2 * (MAX_PART + 1)];
    int length = snprintf(path, sizeof path, "%s/%s", thunk->function.bytes, instruction);
    struct text stem = {instruction, strcspn(instruction, ".")};
    return (union cached_thunk){
        .op = op_called(OPERATOR_NAME, hook->engine, stem),
        .module = names_intern(&module_names, (struct text){path, (size_t)length}),
    };
}

void xla_name_thunk(const struct function_hook *hook, const void *address, uint16_t *op,
                    uint16_t *module) {
    const struct thunk *thunk = address;
    // The address of a freed thunk is reused, but only by a later compile.
    uint64_t hash = hash_pair((uintptr_t)thunk, (uint64_t)thunk->function_id);
    uint64_t *entry = &thunks[hash >> (64 - CACHED_THUNK_BITS)];
    union cached_thunk known = {.word = LOAD(*entry)};
    uint32_t tag = (uint32_t)(hash >> 16) | 1;
    if (UNLIKELY(known.tag != tag)) {
        known = read_names(hook, thunk);
        known.tag = tag;
        STORE(*entry, known.word);
    }
    *op = known.op;
    *module = known.module;
}

uint16_t xla_name_executable(const struct function_hook *hook, const void *executable) {
    struct string_view name = ((struct string_view (*)(const void *))hook->helpers[0])(executable);
    struct text text = {name.bytes, name.length < MAX_PART ? name.length : MAX_PART};
    return text.length ? op_called(LABEL_NAME, hook->engine, text) : hook->op.id;
}
