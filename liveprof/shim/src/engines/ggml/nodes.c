#include "engines/ggml/nodes.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "engines/ggml/buffers.h"
#include "engines/ggml/team.h"
#include "engines/ggml/tokens.h"
#include "record/calls.h"
#include "record/details.h"
#include "record/modules.h"

#define CACHED_NAME_BITS 13
#define DIGITS "0123456789"

// What a node's name says. Either part may be NO_NAME.
union node_name {
    struct {
        uint32_t tag;
        uint16_t module, block;
    };
    uint64_t word;  // An entry is one word, so racing threads cannot tear it.
};

static uint64_t node_names[1 << CACHED_NAME_BITS];

static uint16_t module_named(const char *path) {
    return names_intern(&module_names, (struct text){path, strlen(path)});
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

// llama.cpp calls a node "ffn_up-3" in block 3, and ggml adds words such as " (reshaped)" to that.
// GGUF files call that block "blk.3".
COLD static union node_name parse_name(const char *name) {
    char stem[GGML_MAX_NAME], path[2 * GGML_MAX_NAME];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, " "), name);
    char *dash = strrchr(stem, '-');
    if (!dash || !dash[1] || dash[1 + strspn(dash + 1, DIGITS)]) {
        bool is_anonymous = !*stem || strchr(name, ' ') || starts_with(stem, "node_");
        return (union node_name){.module = is_anonymous ? NO_NAME : module_named(stem)};
    }
    *dash = '\0';
    snprintf(path, sizeof path, "blk.%s", dash + 1);
    uint16_t block = module_named(path);
    snprintf(path, sizeof path, "blk.%s.%s", dash + 1, stem);
    return (union node_name){.module = module_named(path), .block = block};
}

static union node_name name_of(const struct ggml_tensor *node) {
    uint64_t hash = 0, word;
    for (size_t at = 0; at < GGML_MAX_NAME && node->name[at]; at += sizeof word) {
        memcpy(&word, node->name + at, sizeof word);
        hash = hash_pair(hash, word);
    }
    uint64_t *entry = &node_names[hash >> (64 - CACHED_NAME_BITS)];
    union node_name known = {.word = LOAD(*entry)};
    uint32_t tag = (uint32_t)(hash >> 16) | 1;
    if (UNLIKELY(known.tag != tag)) {
        known = parse_name(node->name);
        known.tag = tag;
        STORE(*entry, known.word);
    }
    return known;
}

// A node with no name of its own counts for the block of the last one that had.
static void attribute(struct ggml_state *state, struct call *call, const struct ggml_tensor *node) {
    union node_name name = name_of(node);
    if (name.block) state->block = name.block;
    bool is_own = name.module && (name.block || !state->is_whisper);
    call->module = is_own ? name.module : state->block;
    call->attribution = is_own ? IS_ITS_MODULE : IS_IN_ITS_MODULE;
}

// As NumPy would write it: with the fastest axis last, and no leading axes of 1.
static struct shape shape_of_tensor(const struct function_hook *hook,
                                    const struct ggml_tensor *tensor) {
    int64_t sizes[GGML_MAX_RANK];
    size_t rank = GGML_MAX_RANK;
    while (rank > 1 && tensor->sizes[rank - 1] == 1) rank--;
    for (size_t axis = 0; axis < rank; axis++) sizes[axis] = tensor->sizes[rank - 1 - axis];
    return shape_of(tensor->type < MAX_HOOK_DTYPES ? hook->dtypes[tensor->type] : 0, sizes, rank);
}

NOT_INLINED static void read_inputs(const struct function_hook *hook,
                                    const struct ggml_tensor *node, struct inputs *inputs) {
    for (size_t i = 0; i < GGML_MAX_SOURCES && inputs->count < MAX_INPUTS; i++)
        if (node->sources[i])
            inputs->shapes[inputs->count++] = shape_of_tensor(hook, node->sources[i]);
}

// The state's address is the token of the node in progress.
static void end_node(struct thread *thread) {
    struct ggml_state *state = &thread->tables->ggml;
    if (state->is_in_node) call_end(thread, state, clock_fast());
    state->is_in_node = false;
}

void ggml_begin_node(struct thread *thread, const struct function_hook *hook,
                     const struct hooked_call *call, bool is_in_graph) {
    if (!ggml_join_team(thread, (const void *)call->arguments[0]) || !is_in_graph) return;
    end_node(thread);
    const struct ggml_api *ggml = ggml_of(hook);
    const struct ggml_tensor *node = (const void *)call->arguments[1];
    struct ggml_state *state = &thread->tables->ggml;
    const char *name = *hook->label ? hook->label : ggml->op_desc(node);
    struct op op = {op_named(thread, hook->engine, name).id, true};
    struct call *begun = call_begin(thread, state, op, NATIVE_CALL_COST);
    state->is_in_node = begun;
    if (!begun || !ggml_has_known_layout(ggml, node)) return;
    attribute(state, begun, node);
    if (call_draw_details(thread, begun, op.id))
        read_inputs(hook, node, &call_details(thread, begun)->inputs);
}

static uint16_t op_of_backend(struct thread *thread, const struct function_hook *hook,
                              const void *backend) {
    const char *name = ggml_of(hook)->backend_name(backend);
    if (!strcmp(name, "CPU")) return hook->op.id;
    char title[GGML_MAX_NAME];
    bool is_launch = strcmp(name, "BLAS") != 0;
    thread->tables->ggml.has_launched |= is_launch;
    snprintf(title, sizeof title, "%s %s", name, is_launch ? "launch" : "graph");
    return op_named(thread, hook->engine, title).id;
}

uint16_t ggml_begin_graph(struct thread *thread, const struct function_hook *hook,
                          const struct hooked_call *call, uint16_t *module) {
    const struct ggml_api *ggml = ggml_of(hook);
    const void *graph = (const void *)call->arguments[hook->argument];
    bool has_backend = hook->argument;
    uint16_t op =
        has_backend ? op_of_backend(thread, hook, (const void *)call->arguments[0]) : hook->op.id;
    int count = ggml->graph_n_nodes(graph);
    if (!count || !ggml_has_known_layout(ggml, ggml->graph_node(graph, 0))) return op;
    ggml_note_buffers(ggml, graph);

    struct ggml_state *state = &thread->tables->ggml;
    // A model's graph is split where the backend changes, so the block carries over.
    if (op != hook->op.id) {
        uint16_t first = name_of(ggml->graph_node(graph, 0)).block ?: state->block;
        uint16_t last = name_of(ggml->graph_node(graph, count - 1)).block ?: first;
        if (first == last && !state->has_launched) *module = first;
    } else if (!has_backend && (state->is_whisper = *hook->label)) {
        const char *half = whisper_begin_graph(thread, ggml, graph);
        if (half) state->block = module_named(half);
    }
    return op;
}

void ggml_end_graph(struct thread *thread) {
    end_node(thread);
}
