#include "engines/torch/arithmetic.h"

#include "arch/cpu.h"
#include "base/clock.h"
#include "engines/torch/steps.h"
#include "python/python_lines.h"
#include "record/budget.h"
#include "record/calls.h"
#include "record/details.h"
#include "record/modules.h"
#include "record/sampling.h"
#include "record/work.h"

#define MAX_SITES 64
#define FILTER_BITS 9
#define GOLDEN_STEP 0x9e3779b9u

static const void *sites[MAX_SITES];
// It has one bit for each place's hash, and fills one cache line.
HOT_DATA static _Alignas(64) uint64_t filter[(1 << FILTER_BITS) / 64];

static unsigned bit_of(const void *site) {
    return (unsigned)(fib_hash((uintptr_t)site) >> (64 - FILTER_BITS));
}

INLINED bool arithmetic_may_be_at(const void *site) {
    return LOAD(filter[bit_of(site) / 64]) >> bit_of(site) % 64 & 1;
}

static bool is_at(const void *site) {
    for (size_t i = 0; i < MAX_SITES && LOAD(sites[i]); i++)
        if (LOAD(sites[i]) == site) return true;
    return false;
}

void arithmetic_note_site(const void *site, uint16_t op) {
    if (!site || !work_has_formula(op) || is_at(site)) return;
    for (size_t i = 0; i < MAX_SITES; i++)
        if (!LOAD(sites[i]) && CAS(sites[i], NULL, site)) break;
    __atomic_fetch_or(&filter[bit_of(site) / 64], UINT64_C(1) << bit_of(site) % 64,
                      __ATOMIC_RELAXED);
    STORE(sampling.reads_arithmetic, true);
}

// Steps of the golden ratio match no rhythm, yet spread over the calls of a loop far more evenly
// than random draws do.
static bool draw(struct thread *thread) {
    thread->arithmetic_turn += GOLDEN_STEP;
    return thread->arithmetic_turn <= UINT32_MAX / (LOAD(sampling.arithmetic_weight) ?: 1);
}

bool arithmetic_draw(struct thread *thread, const void *site) {
    if (!arithmetic_may_be_at(site) || !is_at(site) || !ACQUIRE(sampling.reads_details))
        return false;
    struct call *call = call_innermost(thread), *root = call ? call_root(thread, call) : NULL;
    if (!root) return draw(thread);
    // A root's calls are drawn together, since the first tells the module of the second.
    if (!root->has_arithmetic) root->is_arithmetic_drawn = draw(thread);
    root->has_arithmetic = true;
    return root->is_arithmetic_drawn;
}

static void begin(const RecordFunction *function) {
    struct thread *thread = thread_current();
    // Some kernels are made of others, as a batched matmul may be of single ones.
    if (!thread || thread->arithmetic_call) return;
    struct arithmetic *call = &thread->tables->arithmetic;
    call->op = op_named(thread, pytorch_engine, torch.name(function)).id;
    if (!work_has_formula(call->op)) return;
    struct call *innermost = call_innermost(thread);
    struct call *node = innermost ? call_node(thread, innermost) : NULL;
    call->is_backward = node;
    call->module = python_current_module(thread);
    if (call->module == NO_NAME && !node) call->module = steps_optimizer_module(thread);
    struct torch_values inputs = torch_inputs_of(function);
    torch_read_inputs(inputs.values, inputs.count, &call->details, &call->module);
    if (node) node->module = call->module = call->module ?: node->module;
    call->start = clock_fast();
    thread->arithmetic_call = function;
}

static void **on_start(void **context, const RecordFunction *function) {
    *context = NULL;
    begin(function);
    return context;
}
DEFINE_CXX_ENTRY(on_start)

static void on_end(const RecordFunction *function, void *context) {
    (void)context;
    struct thread *thread = thread_current();
    if (!thread || thread->arithmetic_call != function) return;
    thread->arithmetic_call = NULL;
    struct arithmetic *call = &thread->tables->arithmetic;
    uint64_t duration = clock_between(call->start, clock_fast());
    struct torch_values outputs = torch_outputs_of(function);
    torch_read_outputs(outputs.values, outputs.count, &call->details);
    details_count_arithmetic(thread, call, duration);
}

struct callback arithmetic_callback(void) {
    return (struct callback){CXX_ENTRY(on_start), on_end};
}
