#include "record/details.h"

#include "base/clock.h"
#include "record/budget.h"
#include "record/modules.h"
#include "record/sampling.h"
#include "record/work.h"

struct call *call_node(struct thread *thread, struct call *call) {
    for (ptrdiff_t index = call - thread->tables->calls; index >= 0; index--)
        if (thread->tables->calls[index].is_node) return &thread->tables->calls[index];
    return NULL;
}

// One call that stands for `weight` of them.
struct sampled_call {
    uint16_t op, module;
    uint64_t weight, self, flops, output_bytes;
    bool is_backward, is_outermost;
};

static uint64_t in_work_units(uint64_t amount, uint64_t weight) {
    return (amount * weight + WORK_UNIT / 2) / WORK_UNIT;
}

// Returns its FLOPs.
static uint64_t count_work(struct thread_buffer *buffer, uint16_t op, const struct details *details,
                           uint64_t weight) {
    struct work work = work_of(op, details);
    uint64_t *sums = counter_table_values(&buffer->counters, counter_key(COUNTER_WORK, op, 0));
    if (!sums) return 0;
    sums[work.is_known ? COLUMN_KNOWN_CALLS : COLUMN_UNKNOWN_CALLS] += weight;
    sums[COLUMN_FLOPS] += in_work_units(work.flops, weight);
    sums[COLUMN_BYTES] += in_work_units(work.bytes, weight);
    return work.flops;
}

static void count_for_module(struct thread_buffer *buffer, struct sampled_call call) {
    uint64_t *sums =
        counter_table_values(&buffer->counters, counter_key(COUNTER_MODULE, call.op, call.module));
    if (!sums) return;
    sums[COLUMN_MODULE_SELF] += call.self * call.weight;
    sums[COLUMN_MODULE_CALLS] += call.weight;
    sums[COLUMN_MODULE_FLOPS] += in_work_units(call.flops, call.weight);
    if (call.is_backward) {
        sums[COLUMN_BACKWARD_SELF] += call.self * call.weight;
    } else if (call.is_outermost) {
        sums[COLUMN_FORWARD_CALLS] += call.weight;
        sums[COLUMN_OUTPUT_BYTES] += in_work_units(call.output_bytes, call.weight);
    }
}

void details_count(struct thread *thread, struct thread_buffer *buffer, struct call *call,
                   uint64_t now) {
    const struct details *details = call_details(thread, call);
    struct call_sample sample = {.op = call->op,
                                 .module = call->module,
                                 .duration = clock_between(call->start, now),
                                 .ended_at = now,
                                 .tid = LOAD(thread->tid),
                                 .inputs = details->inputs};
    if (sample.inputs.count) thread_buffer_sample_call(buffer, &sample);
    buffer->overhead.details += DETAIL_COST;
    sampling_charge_details(call->detail_quota, DETAIL_COST, now, sample.duration);

    uint64_t weight = UINT64_C(1) << (call->rarity < MAX_RARITY ? call->rarity : MAX_RARITY);
    bool has_formula = work_has_formula(call->op);
    // Only other engines count each call for its module. PyTorch's arithmetic has its own sample.
    if (has_formula && call->attribution > IS_SAMPLED)
        count_work(buffer, call->op, details, weight);
    if (call->attribution != IS_SAMPLED || (has_formula && LOAD(sampling.reads_arithmetic))) return;
    struct sampled_call sampled = {
        .op = call->op,
        .module = call->module,
        .weight = weight,
        .self = call->self,
        .output_bytes = details->has_new_output ? work_output_bytes(details) : 0,
        .is_backward = call_node(thread, call),
        .is_outermost = call->role == ROOT_CALL && !call->has_arithmetic,
    };
    count_for_module(buffer, sampled);
}

void details_count_arithmetic(struct thread *thread, const struct arithmetic *call,
                              uint64_t duration) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return;
    uint64_t weight = LOAD(sampling.arithmetic_weight) ?: 1;
    struct sampled_call sampled = {
        .op = call->op,
        .module = call->module,
        .weight = weight,
        .self = duration,
        .flops = count_work(buffer, call->op, &call->details, weight),
        .output_bytes = work_output_bytes(&call->details),
        .is_backward = call->is_backward,
        .is_outermost = true,
    };
    if (modules_are_known()) count_for_module(buffer, sampled);
    buffer->overhead.arithmetic += ARITHMETIC_COST;
    thread_return_buffer(thread, buffer);
}
