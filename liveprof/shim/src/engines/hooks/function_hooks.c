#include "engines/hooks/function_hooks.h"

#include <string.h>

#include "wire/plan.h"

struct function_hook function_hooks[MAX_FUNCTION_HOOKS];
struct function_set active_functions;

static uint32_t hook_count;

static enum hook_reading reading_named(struct cursor value) {
    static const char *const names[] = {
        [READ_NOTHING] = "",
        [READ_ALLOCATION] = "allocation",
        [READ_FREE] = "free",
        [READ_FREE_BY_REFERENCE] = "free by reference",
        [READ_MEMORY_REPORT] = "memory report",
        [READ_FAILURE_REPORT] = "failure report",
        [READ_SHAPE] = "shape",
        [READ_SEARCH] = "search",
        [READ_TOKENS] = "tokens",
        [READ_NAME] = "name",
        [READ_ORT_KERNEL] = "ort kernel",
        [READ_TEAM] = "team",
        [READ_STEP] = "step",
        [READ_DESTRUCTION] = "destruction",
        [READ_SESSION_END] = "session end",
        [READ_PYTHON_DISPATCH] = "python dispatch",
        [READ_GGML_GRAPH] = "ggml graph",
        [READ_GGML_NODE] = "ggml node",
        [READ_GGML_BARRIER] = "ggml barrier",
        [READ_GGML_FREE] = "ggml free",
        [READ_LLAMA_BATCH] = "llama batch",
        [READ_XLA_EXECUTABLE] = "xla executable",
        [READ_XLA_THUNK] = "xla thunk",
        [READ_XLA_TASK] = "xla task",
    };
    for (enum hook_reading reading = 0; reading < LENGTH(names); reading++)
        if (text_equals(unpack_text(value), names[reading])) return reading;
    *value.failed = true;
    return READ_NOTHING;
}

static uint16_t name_in(struct cursor value, uint16_t engine) {
    struct text name = unpack_text(value);
    return name.length && !*value.failed ? op_called(NAMED_BY_VIEWER, engine, name) : NO_NAME;
}

static void read_hook(struct cursor map, struct function_hook *hook) {
    // This clears the padding too, since hooks are compared with memcmp().
    memset(hook, 0, sizeof *hook);
    hook->original = (void *)unpack_uint(unpack_key(map, "function"), UINT64_MAX);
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
    hook->is_opaque = unpack_bool(unpack_key(map, "is_opaque"));
    hook->keeps_wide_vectors = hook->is_opaque && arch_has_wide_vectors();
    hook->caches_names = unpack_bool(unpack_key(map, "caches_names"));
    hook->is_on_gpu = unpack_bool(unpack_key(map, "is_on_gpu"));
    unpack_string(unpack_key(map, "label"), hook->label, sizeof hook->label);
    plan_read_dtypes(unpack_key(map, "dtypes"), hook->dtypes, MAX_HOOK_DTYPES);
    struct cursor helper;
    uint32_t helper_count = unpack_array(unpack_key(map, "helpers"), MAX_HELPERS, &helper);
    for (uint32_t i = 0; i < helper_count; i++)
        hook->helpers[i] = (void *)unpack_uint(unpack_next(&helper), UINT64_MAX);
}

uint32_t function_hook_intern(struct cursor map) {
    struct function_hook hook;
    read_hook(map, &hook);
    if (*map.failed) return MAX_FUNCTION_HOOKS;
    uint32_t index = 0;
    while (index < hook_count && memcmp(&function_hooks[index], &hook, sizeof hook)) index++;
    if (index == hook_count && index < MAX_FUNCTION_HOOKS)
        memcpy(&function_hooks[hook_count++], &hook, sizeof hook);
    return index;
}

bool function_set_adds_allocator(const struct function_set *set, const struct function_set *other) {
    for (uint32_t i = 0; i < hook_count; i++)
        if (is_of_allocator(function_hooks[i].reading) && function_set_has(set, i) &&
            !function_set_has(other, i))
            return true;
    return false;
}
