#include "engines/torch/entries.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "engines/torch/steps.h"
#include "patch/imports.h"
#include "patch/libraries.h"
#include "patch/slots.h"
#include "python/tasks.h"
#include "record/sampling.h"

#define NODE_ENTRY 0
// A program uses few ops, which would be spread over many pages of stubs and of entries. So an op
// that has been named moves to the next free index below this one.
#define FIRST_SPARSE_ENTRY 1024
#define NODE_ARGUMENT 2
#define NODE_TYPE_BITS 12
#define NODE_NAME "autograd::engine::evaluate_function"
#define CALL_SUFFIX "4callE"
#define LARGEST_ARGUMENT 24  // No op takes more bytes for one argument: an optional array does.

extern const char entry_stubs[MAX_FUNCTION_HOOKS][STUB_SIZE];

static struct entry {
    void *original;
    uint16_t op;  // NO_NAME until the callbacks have told it.
    uint16_t stack_bytes;
} entries[MAX_FUNCTION_HOOKS];

// This is apart from the entries, so that more of those share a cache line.
static struct entry_place {
    struct slot slot;
    const char *mangled_name;  // Its length, and then the op's name with that of its overload.
    uint16_t dense_index;      // 0 until it has moved.
} places[MAX_FUNCTION_HOOKS];

static uint32_t entry_count = FIRST_SPARSE_ENTRY, dense_count = NODE_ENTRY + 1;
static bool has_new_names;
static struct library engine;
static uintptr_t node_loop, node_loop_size;
static uint16_t unnamed_node;
// Each is the address of a node's vtable, above the id of its name.
static uint64_t node_types[1 << NODE_TYPE_BITS];

// As in `patch/slots.c`, another tool's hook is called in turn, but not the lazy binder.
static bool prepare(uint32_t index, const struct library *caller, void **address,
                    const char *symbol) {
    void *current = LOAD(*address);
    entries[index].original =
        library_has(caller, (uintptr_t)current) ? dlsym(caller->handle, symbol) : current;
    if (entries[index].original) places[index].slot = (struct slot){address, current};
    return entries[index].original;
}

static void find_ops(const struct callback_plan *plan) {
    void *handle = *plan->bindings ? dlopen(plan->bindings, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle) return;
    struct library bindings = {0};
    size_t prefix_length = strlen(plan->entry_prefix);
    struct imports imports = imports_of(handle, plan->entry_prefix, prefix_length);
    for (void **address; entry_count < MAX_FUNCTION_HOOKS && (address = imports_next(&imports));) {
        if (!bindings.handle && !library_open_around(&bindings, address)) return;
        const char *name = imports.symbol + prefix_length;
        if (!strstr(name, CALL_SUFFIX) || !prepare(entry_count, &bindings, address, imports.symbol))
            continue;
        places[entry_count].mangled_name = name;
        RELEASE(entry_count, entry_count + 1);  // A fork may come at any time.
    }
}

static void find_nodes(const struct callback_plan *plan, void *library) {
    Dl_info info;
    const Elf64_Sym *symbol = NULL;
    void *loop = dlsym(library, plan->run_nodes);
    if (!loop || !dladdr1(loop, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol) return;
    struct imports imports =
        imports_of(library, plan->evaluate_node, strlen(plan->evaluate_node) + 1);
    void **address = imports_next(&imports);
    if (!address || !library_open_around(&engine, address)) return;
    unnamed_node = label_named(pytorch_engine, NODE_NAME);
    node_loop = (uintptr_t)loop;
    if (prepare(NODE_ENTRY, &engine, address, plan->evaluate_node))
        RELEASE(node_loop_size, symbol->st_size);
}

void entries_find(const struct callback_plan *plan, void *library) {
    static bool has_looked;
    if (!EXCHANGE(has_looked, true)) find_nodes(plan, library);
    // The bindings are loaded a moment after the engine.
    if (entry_count == FIRST_SPARSE_ENTRY) find_ops(plan);
}

static void set_entry(uint32_t index, bool is_wanted) {
    struct entry_place *place = &places[index];
    void *original = entries[index].original,
         *stub = (void *)entry_stubs[place->dense_index ?: index];
    if (!is_wanted) return slot_restore(&place->slot, original, stub);
    if (!slot_take(&place->slot, original, stub)) return;

    struct entry named = {original, ACQUIRE(entries[index].op), LOAD(entries[index].stack_bytes)};
    if (!named.op || place->dense_index || dense_count == FIRST_SPARSE_ENTRY) return;
    entries[dense_count] = named;
    if (slot_take(&place->slot, stub, (void *)entry_stubs[dense_count]))
        place->dense_index = (uint16_t)dense_count++;
}

void entries_set(bool is_wanted) {
    STORE(has_new_names, false);
    if (places[NODE_ENTRY].slot.address) set_entry(NODE_ENTRY, is_wanted);
    for (uint32_t index = FIRST_SPARSE_ENTRY; index < entry_count; index++)
        set_entry(index, is_wanted);
    slots_protect();
}

bool entries_have_new_names(void) {
    return ACQUIRE(has_new_names);
}

bool entries_follow_node_from(const void *address) {
    uintptr_t size = ACQUIRE(node_loop_size);
    return (uintptr_t)address - node_loop < size &&
           LOAD(*places[NODE_ENTRY].slot.address) == entry_stubs[NODE_ENTRY];
}

// PyTorch does not announce some ops, such as `size`. The next one that it does is then another.
static bool is_named(const struct entry_place *place, const char *name) {
    char *own;
    size_t own_length = strtoul(place->mangled_name, &own, 10);
    name = strstr(name, "::") + 2;
    size_t length = strlen(name);
    return length <= own_length && !strncmp(own, name, length) &&
           (length == own_length || own[length] == '_');
}

void entries_name_op(struct thread *thread, const char *name, struct op op, size_t arguments) {
    uint32_t index = thread->unnamed_entry - 1u;
    thread->unnamed_entry = 0;
    // An op that may take more of the stack than the trampoline copies is left to the callbacks.
    size_t stack_bytes = arguments * LARGEST_ARGUMENT;
    if (!op.is_operator || stack_bytes > COPIED_STACK || !is_named(&places[index], name)) return;
    STORE(entries[index].stack_bytes, stack_bytes <= SHORT_STACK ? SHORT_STACK : COPIED_STACK);
    RELEASE(entries[index].op, op.id);
    RELEASE(has_new_names, true);
}

static uint64_t *node_type(uint64_t vtable) {
    return &node_types[vtable / 64 % LENGTH(node_types)];
}

void entries_name_node(struct thread *thread, const char *name) {
    const struct call *root = call_innermost(thread);
    if (!root || !root->is_wrapped || root->op != unnamed_node) return;
    char whole[MAX_NAME_LENGTH];
    snprintf(whole, sizeof whole, NODE_NAME ": %s", name);
    uint16_t op = label_named(pytorch_engine, whole);
    // All the nodes that are written in Python have one type, so they are named at every call.
    const struct hooked_call *frame = LOAD(root->token);
    uint64_t vtable = frame ? frame->scratch[0] : 0;
    if (library_has(&engine, vtable)) STORE(*node_type(vtable), vtable << 16 | op);
    call_rename(thread, op);
}

// A wrapped call whose frame is not above this one was left by a switch of stacks or a longjmp.
COLD static void abandon_stale_calls(struct thread *thread, const struct hooked_call *frame) {
    for (const struct call *call; (call = call_innermost(thread)) && call->is_wrapped &&
                                  LOAD(call->token) <= (const void *)frame;)
        call_abandon(thread, LOAD(call->token));
}

static INLINED struct call *begin_root(struct thread *thread, struct hooked_call *frame,
                                       struct op op) {
    tasks_follow(thread);
    const struct call *parent = call_innermost(thread);
    if (UNLIKELY(parent && parent->is_wrapped)) abandon_stale_calls(thread, frame);
    struct call *root = call_begin(thread, frame, op, WRAPPED_CALL_COST);
    if (UNLIKELY(!root)) return NULL;
    root->is_wrapped = true;
    root->awaits_dispatch = op.is_operator;
    call_make_root(thread, root);
    if (UNLIKELY(root->is_traced) && ACQUIRE(sampling.reads_details))
        call_draw_details(thread, root, op.id);
    return root;
}

static bool enter_node(struct thread *thread, struct hooked_call *frame) {
    if (!thread->is_before_node) return false;
    thread->is_before_node = false;
    uint64_t vtable = frame->scratch[0] = FIELD(uint64_t, frame->arguments[NODE_ARGUMENT], 0);
    uint64_t type = LOAD(*node_type(vtable));
    uint16_t op = type >> 16 == vtable ? (uint16_t)type : unnamed_node;
    struct call *root = begin_root(thread, frame, (struct op){op, false});
    if (root) root->is_node = true;
    if (root && op == unnamed_node) root->is_traced = true;
    steps_note_backward();
    frame->stack_bytes = SHORT_STACK;
    return root;
}

COLD static void await_name(struct thread *thread, uint64_t index) {
    // No callback runs inside an untraced root, and a later one would give a wrong name.
    struct call *parent = call_innermost(thread), *root = parent ? call_root(thread, parent) : NULL;
    thread->unnamed_entry = !root || root->is_traced ? (uint16_t)(index + 1) : 0;
}

NOT_INLINED static bool enter_any(struct hooked_call *call, uint16_t op) {
    struct thread *thread = thread_at_work();
    if (!thread) return false;
    if (op) return begin_root(thread, call, (struct op){op, true});
    if (call->hook == NODE_ENTRY) return enter_node(thread, call);
    await_name(thread, call->hook);
    return false;
}

// The callers are PyTorch's own functions, so the stack is readable far above this frame.
HOT bool entry_enter(struct hooked_call *call) {
    const struct entry *entry = &entries[call->hook];
    uint16_t op = ACQUIRE(entry->op);
    call->original = entry->original;
    call->stack_bytes = LOAD(entry->stack_bytes);
    struct thread *thread = thread_if_recent();
    // With these cases apart, the compiler leaves out all the code for a parent.
    if (UNLIKELY(!thread || !op || thread->is_ours || thread->suspended_count || thread->depth))
        return enter_any(call, op);
    return begin_root(thread, call, (struct op){op, true});
}

NOT_INLINED static void leave_any(struct hooked_call *call, uint64_t now) {
    struct thread *thread = thread_current();
    if (thread) call_end(thread, call, now);
}

HOT void entry_leave(struct hooked_call *call) {
    uint64_t now = clock_fast();
    struct thread *thread = thread_if_recent();
    if (UNLIKELY(!thread || !call_end_quickly(thread, call, now))) leave_any(call, now);
}

int entry_unwind(int version, int actions, uint64_t kind, const void *exception,
                 const uintptr_t *context) {
    (void)version, (void)kind, (void)exception;
    struct thread *thread = actions & UNWIND_CLEANUP_PHASE ? thread_current() : NULL;
    for (uint32_t index = 0; thread && index < thread->depth; index++) {
        const struct call *call = &thread->tables->calls[index];
        const struct hooked_call *frame = LOAD(call->token);
        if (!call->is_wrapped || !hooked_call_is_unwound(frame, context)) continue;
        call_end(thread, frame, clock_fast());
        break;
    }
    return UNWIND_CONTINUE;
}
