#include "engines/torch/callbacks.h"

#include "arch/cpu.h"
#include "base/clock.h"
#include "engines/torch/arithmetic.h"
#include "engines/torch/entries.h"
#include "engines/torch/steps.h"
#include "python/python_lines.h"
#include "python/tasks.h"
#include "record/details.h"
#include "record/modules.h"
#include "record/sampling.h"

NOT_INLINED static void read_inputs(struct thread *thread, struct call *call,
                                    const RecordFunction *function) {
    call->is_detailed = true;
    if (modules_are_known()) call->attribution = IS_SAMPLED;
    if (call->module == NO_NAME) call->module = python_current_module(thread);
    struct call *node = call_node(thread, call);
    if (call->module == NO_NAME && !node) call->module = steps_optimizer_module(thread);
    struct torch_values inputs = torch_inputs_of(function);
    torch_read_inputs(inputs.values, inputs.count, call_details(thread, call), &call->module);
    if (!node || !node->is_detailed) return;
    // The op that computes a weight's gradient takes no parameter, but an earlier op of its node
    // has.
    node->module = call->module = call->module ?: node->module;
    node->attribution = call->attribution;
}

NOT_INLINED static void read_outputs(struct thread *thread, const struct call *call,
                                     const RecordFunction *function) {
    struct torch_values outputs = torch_outputs_of(function);
    torch_shape_allocations(outputs.values, outputs.count, call->start);
    torch_read_outputs(outputs.values, outputs.count, call_details(thread, call));
}

static struct call *begin_nested(struct thread *thread, const struct call *root,
                                 const RecordFunction *function, struct op op) {
    struct call *call =
        call_begin(thread, function, op, root->rarity ? COLD_CALLBACK_COST : CALLBACK_COST);
    if (!call) return NULL;
    call->role = NESTED_CALL;
    call->is_traced = true;
    call->rarity = root->rarity;
    call->detail_quota = root->detail_quota;
    return call;
}

static struct call *begin_outermost(struct thread *thread, const RecordFunction *function,
                                    struct op op, enum scope scope, bool is_detailed) {
    struct call *call = call_begin(thread, function, op, CALLBACK_COST);
    if (!call) return NULL;
    // The ops in a compiled region or a Python function are roots themselves. TorchScript's are too
    // quick for that, since they have no entries.
    call->is_node = scope == NODE_SCOPE;
    if (call->is_node) steps_note_backward();
    if (op.is_operator || scope == SCRIPT_SCOPE || (call->is_node && sampling_is_off()))
        call_make_root(thread, call);
    if (is_detailed) {
        call->is_traced = call->role == ROOT_CALL;
        call->rarity = thread->drawn_rarity;
        call->detail_quota = thread->drawn_quota;
    }
    return call;
}

static inline void begin(const RecordFunction *function, enum scope scope, bool is_detailed) {
    struct thread *thread = thread_at_work();
    if (UNLIKELY(!thread)) return;
    const char *name = torch.name(function);
    struct op op = op_named(thread, pytorch_engine, name);
    if (UNLIKELY(thread->unnamed_entry))
        entries_name_op(thread, name, op, torch.count_inputs(function));
    if (scope == NODE_SCOPE) entries_name_node(thread, name);
    else arithmetic_note_site(thread->announced_from, op.id);
    if (UNLIKELY(!op.is_operator && torch.is_async(function)))
        return range_begin_background(function, op.id);

    tasks_follow(thread);
    struct call *parent = call_innermost(thread), *root = parent ? call_root(thread, parent) : NULL;
    struct call *call = root && root->is_traced
                            ? begin_nested(thread, root, function, op)
                            : begin_outermost(thread, function, op, scope, is_detailed);
    if (call && is_detailed) read_inputs(thread, call, function);
}

static void on_end(const RecordFunction *function, void *context) {
    (void)context;
    struct thread *thread = thread_current();
    if (UNLIKELY(!thread)) return;
    uint64_t now = clock_fast();
    const struct call *call = call_innermost(thread);
    if (UNLIKELY(call && call->is_detailed && LOAD(call->token) == function))
        read_outputs(thread, call, function);
    range_end(thread, function, now);
}

static void begin_label(const RecordFunction *function) {
    struct thread *thread = thread_at_work();
    if (!thread) return;
    const char *name = torch.name(function);
    uint16_t op = op_named(thread, pytorch_engine, name).id;
    struct call *label =
        torch.is_async(function) ? NULL : range_begin(thread, function, op, task_current(thread));
    if (label) label->is_optimizer = steps_is_optimizer_label(name);
    else range_begin_background(function, op);
}

static void on_label_end(const RecordFunction *function, void *context) {
    struct thread *thread = thread_current();
    if (!thread) return;
    tasks_follow(thread);
    const struct call *label = call_innermost(thread);
    bool is_optimizer = label && label->is_optimizer && LOAD(label->token) == function;
    on_end(function, context);
    if (is_optimizer) steps_end_optimizer(thread, clock_fast());
}

// Returns the innermost call, if an entry has wrapped it and it is to have its details read.
static struct call *detailed_entry(struct thread *thread) {
    struct call *call = thread ? call_innermost(thread) : NULL;
    return call && call->is_wrapped && call->is_detailed ? call : NULL;
}

static void begin_details(const RecordFunction *function) {
    struct thread *thread = thread_current();
    struct call *call = detailed_entry(thread);
    if (call) read_inputs(thread, call, function);
}

static void on_details_end(const RecordFunction *function, void *context) {
    (void)context;
    struct thread *thread = thread_current();
    const struct call *call = detailed_entry(thread);
    if (call) read_outputs(thread, call, function);
}

#define DEFINE_START(name, action)                                       \
    static void **name(void **context, const RecordFunction *function) { \
        *context = NULL;                                                 \
        action;                                                          \
        return context;                                                  \
    }                                                                    \
    DEFINE_CXX_ENTRY(name)

DEFINE_START(on_start, begin(function, FUNCTION_SCOPE, false))
DEFINE_START(on_detailed_start, begin(function, FUNCTION_SCOPE, true))
DEFINE_START(on_node_start, begin(function, NODE_SCOPE, false))
DEFINE_START(on_detailed_node_start, begin(function, NODE_SCOPE, true))
DEFINE_START(on_script_start, begin(function, SCRIPT_SCOPE, false))
DEFINE_START(on_detailed_script_start, begin(function, SCRIPT_SCOPE, true))
DEFINE_START(on_label_start, begin_label(function))
DEFINE_START(on_details_start, begin_details(function))

struct callback callback_for(enum scope scope, bool is_detailed) {
    switch (scope) {
    case LABEL_SCOPE:
        return (struct callback){CXX_ENTRY(on_label_start), on_label_end};
    case NODE_SCOPE:
        return (struct callback){
            is_detailed ? CXX_ENTRY(on_detailed_node_start) : CXX_ENTRY(on_node_start), on_end};
    case SCRIPT_SCOPE:
        return (struct callback){
            is_detailed ? CXX_ENTRY(on_detailed_script_start) : CXX_ENTRY(on_script_start), on_end};
    default:
        return (struct callback){is_detailed ? CXX_ENTRY(on_detailed_start) : CXX_ENTRY(on_start),
                                 on_end};
    }
}

struct callback callback_for_details(void) {
    return (struct callback){CXX_ENTRY(on_details_start), on_details_end};
}
