#include "engines/hooked_calls.h"

#include <string.h>

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/pages.h"
#include "engines/ggml/buffers.h"
#include "engines/ggml/nodes.h"
#include "engines/ggml/team.h"
#include "engines/ggml/tokens.h"
#include "engines/hooks/function_hooks.h"
#include "engines/instances.h"
#include "engines/openmp.h"
#include "engines/ort_kernels.h"
#include "engines/probes.h"
#include "engines/torch/tracing.h"
#include "engines/xla/executables.h"
#include "engines/xla/pool_tasks.h"
#include "engines/xla/thunks.h"
#include "gpu/gpu_memory.h"
#include "memory/allocations.h"
#include "python/tasks.h"
#include "record/details.h"
#include "record/spans.h"

#define TORCH_CUDA 1     // The value of c10::DeviceType::CUDA.
#define SEARCH_INPUTS 4  // The inputs are this many arguments after the search.

// A std::vector<int64_t>.
struct vector {
    const int64_t *start, *end;
};

static size_t length_of(const struct vector *vector) {
    return (size_t)(vector->end - vector->start);
}

static struct hooked_frame *innermost_frame(struct thread *thread) {
    return thread->frame_count ? &thread->tables->frames[thread->frame_count - 1] : NULL;
}

static enum hook_reading reading_of(const struct hooked_frame *frame) {
    return frame ? function_hooks[frame->hook].reading : READ_NOTHING;
}

// Frames below this stack address were skipped by a longjmp, so their end times are unknown.
static void abandon_frames_below(struct thread *thread, const void *stack_address) {
    for (uint32_t count = thread->frame_count; count; thread->frame_count = --count) {
        const struct hooked_frame *frame = &thread->tables->frames[count - 1];
        if (LIKELY((const void *)frame->call >= stack_address)) return;
        if (frame->is_timed) call_abandon(thread, frame->call);
    }
}

// A fiber's first function calls from the very top of its stack, with a guard page just above.
static uint64_t readable_stack_bytes(const struct hooked_call *call) {
    uintptr_t first = arch_stack_arguments(call);
    uintptr_t last_page = (first + COPIED_STACK - 1) / MIN_PAGE_BYTES * MIN_PAGE_BYTES;
    return LIKELY(last_page < first) || is_readable((void *)last_page) ? COPIED_STACK
                                                                       : last_page - first;
}

static void count_tokens(struct thread *thread, uint64_t rows) {
    if (!thread->beam_size) return;
    // The first step may not have been spread over the beams yet.
    uint64_t tokens = thread->search_inputs ?: rows / thread->beam_size;
    thread->search_inputs = 0;
    thread_count(thread, counter_key(COUNTER_TOKENS, 0, 0), COLUMN_DECODED, tokens, 0);
}

static void begin_search(struct thread *thread, const struct function_hook *hook,
                         const uint64_t *search) {
    thread->beam_size = hook->offset ? FIELD(uint64_t, *search, hook->offset) : 1;
    thread->search_inputs = hook->offset ? length_of((const void *)search[SEARCH_INPUTS]) : 0;
}

static struct shape shape_in(const struct hooked_frame *frame) {
    if (reading_of(frame) != READ_SHAPE || !frame->call) return (struct shape){0};
    const struct function_hook *hook = &function_hooks[frame->hook];
    const struct vector *sizes = (const void *)frame->call->arguments[hook->argument];
    uint32_t dtype = FIELD(uint32_t, frame->call->arguments[0], hook->offset);
    return shape_of(hook->dtypes[dtype % MAX_HOOK_DTYPES], sizes->start, length_of(sizes));
}

static bool begin_timing(struct thread *thread, const struct function_hook *hook,
                         struct hooked_call *call) {
    struct op op = hook->op;
    const void *subject = (const void *)call->arguments[hook->argument];
    uint16_t module = NO_NAME;
    if (hook->reading == READ_NAME) {
        const char *name = FIELD(const char *, subject, hook->offset);
        if (*name) op.id = op_named(thread, hook->engine, name).id;
    } else if (hook->reading == READ_ORT_KERNEL) {
        ort_name_kernel(hook, subject, &op.id, &module);
    } else if (hook->reading == READ_XLA_THUNK) {
        xla_name_thunk(hook, subject, &op.id, &module);
    } else if (hook->reading == READ_XLA_EXECUTABLE) {
        op.id = xla_name_executable(hook, subject);
    } else if (hook->reading == READ_GGML_GRAPH) {
        op.id = ggml_begin_graph(thread, hook, call, &module);
    }
    tasks_follow(thread);
    const struct call *parent = call_innermost(thread);
    if (hook->merges && parent && parent->op == op.id) return false;

    uint16_t outer_module = hook->has_modules && parent ? parent->module : NO_NAME;
    if (hook->has_modules && *hook->label && (outer_module || hook->is_root))
        module = instance_named(outer_module, call->arguments[0], hook->label);
    struct call *begun =
        call_begin(thread, call, op, hook->is_opaque ? OPAQUE_CALL_COST : NATIVE_CALL_COST);
    if (!begun) return false;
    begun->is_traced = hook->is_opaque;
    if (hook->reading == READ_ORT_KERNEL && call_draw_details(thread, begun, op.id))
        ort_read_inputs(hook, call, &call_details(thread, begun)->inputs);
    if (hook->has_modules) {
        begun->module = module ?: outer_module;
        begun->attribution = module ? IS_ITS_MODULE : IS_IN_ITS_MODULE;
    }
    if (hook->role) STORE(thread->role, hook->role);
    return true;
}

// The GPU's number follows the size or the address. If negative, it means the current one.
static uint8_t device_of(struct thread *thread, const struct function_hook *hook,
                         const struct hooked_call *call) {
    if (!hook->is_on_gpu) return CPU;
    uint32_t ordinal = (uint32_t)call->arguments[(hook->argument + 1) % REGISTER_ARGUMENTS];
    if (ordinal < MAX_GPUS) thread->last_gpu = (uint8_t)ordinal;
    return gpu_numbered(thread->last_gpu);
}

// Both of torch's reports end with the bytes allocated, the bytes reserved, and a c10::Device.
static uint8_t read_pool(const uint64_t *arguments) {
    uint8_t type = (uint8_t)arguments[2], ordinal = (uint8_t)(arguments[2] >> 8);
    uint8_t device = type == TORCH_CUDA ? gpu_numbered(ordinal) : CPU;
    if (device != CPU) gpu_memory_note_pool(device, arguments[0], arguments[1]);
    return device;
}

// This report is made under the allocator's lock, so a freed address cannot have been reused yet.
static void read_memory_report(const uint64_t *arguments) {
    const void *address = (const void *)arguments[0];
    int64_t change = (int64_t)arguments[1];
    uint8_t device = read_pool(arguments + 2);
    if (device == CPU || !address) return;
    if (change < 0) allocation_freeing(address, device);
    else allocation_made(address, (size_t)change, NULL, device);
}

static void read_failure_report(const uint64_t *arguments) {
    uint8_t device = read_pool(arguments + 1);
    if (device != CPU) gpu_memory_ran_out(device, arguments[0]);
}

// Returns whether the call's end is wanted too.
static bool read_arguments(struct thread *thread, const struct function_hook *hook,
                           struct hooked_call *call) {
    const uint64_t *argument = &call->arguments[hook->argument];
    // One allocator often draws on another, and only the outermost deals in tensors.
    enum hook_reading outer = reading_of(innermost_frame(thread));
    bool is_in_allocator = is_of_allocator(outer);
    switch (hook->reading) {
    case READ_ALLOCATION:
        return !is_in_allocator;
    case READ_FREE:
    case READ_FREE_BY_REFERENCE:
        if (hook->reading == READ_FREE_BY_REFERENCE) argument = (const uint64_t *)*argument;
        if (!is_in_allocator && *argument)
            allocation_freeing((const void *)*argument, device_of(thread, hook, call));
        return !is_in_allocator;
    case READ_MEMORY_REPORT:
        read_memory_report(call->arguments);
        return false;
    case READ_FAILURE_REPORT:
        read_failure_report(call->arguments);
        return false;
    case READ_SEARCH:
        begin_search(thread, hook, argument);
        return true;
    case READ_TOKENS:
        count_tokens(thread, FIELD(uint64_t, *argument, hook->offset));
        return false;
    case READ_TEAM:
        return openmp_begin_region(thread, call);
    case READ_STEP:
        call->scratch[0] = clock_fast();
        return true;
    case READ_LLAMA_BATCH:
        call->scratch[0] = clock_fast();
        return outer != READ_LLAMA_BATCH;
    case READ_GGML_NODE:
        ggml_begin_node(thread, hook, call, outer == READ_GGML_GRAPH);
        return false;
    case READ_GGML_BARRIER:
        return ggml_enter_barrier(thread);
    case READ_GGML_FREE:
        ggml_forget_buffer((const void *)*argument);
        return false;
    case READ_XLA_TASK:
        xla_wrap_task(thread, hook, (void *)*argument);
        return false;
    case READ_PYTHON_DISPATCH:
        tracing_check(thread);
        return false;
    case READ_DESTRUCTION:
        instance_destroyed(*argument);
        return false;
    case READ_SESSION_END:
        ort_forget_kernels();
        return false;
    default:
        return hook->reading == READ_SHAPE;
    }
}

HOT NOT_INLINED static bool enter(struct hooked_call *call) {
    const struct function_hook *hook = &function_hooks[call->hook];
    if (hook->op.id && !threads_are_counting()) return false;
    struct thread *thread = thread_current();
    // Our own threads are ignored except in allocators, since they may free the program's memory.
    if (UNLIKELY(!thread || (thread_is_ignored(thread) && !is_of_allocator(hook->reading))))
        return false;
    abandon_frames_below(thread, call + 1);
    uint32_t count = thread->frame_count;
    if (UNLIKELY(count == MAX_DEPTH)) {
        count_drop();
        return false;
    }
    bool is_awaited = read_arguments(thread, hook, call);
    bool is_timed = hook->op.id && begin_timing(thread, hook, call);
    if (!is_awaited && !is_timed) return false;
    thread->tables->frames[count] = (struct hooked_frame){call, (uint16_t)call->hook, is_timed};
    thread->frame_count = count + 1;
    // An engine's own functions are called from deep within it, far from the top of any stack.
    bool is_called_by_anyone =
        hook->is_opaque || !(hook->op.id || hook->reading == READ_GGML_BARRIER);
    call->stack_bytes = is_called_by_anyone ? readable_stack_bytes(call) : COPIED_STACK;
    return true;
}

// The count is read once: a new epoch, or a hook in a signal handler, can reset it at any time.
static struct hooked_frame end_innermost(struct thread *thread, uint32_t count) {
    struct hooked_frame frame = thread->tables->frames[count - 1];
    thread->frame_count = count - 1;
    if (reading_of(&frame) == READ_GGML_GRAPH) ggml_end_graph(thread);
    if (frame.is_timed) {
        uint64_t now = clock_fast();
        if (function_hooks[frame.hook].is_opaque)
            probe_note_end(thread, frame.hook, frame.call, now);
        if (reading_of(&frame) == READ_XLA_THUNK) xla_end_thunk(thread, frame.call, now);
        call_end(thread, frame.call, now);
    }
    if (reading_of(&frame) == READ_SEARCH) thread->beam_size = 0;
    return frame;
}

HOT static bool leave(struct hooked_call *call) {
    struct thread *thread = thread_current();
    if (UNLIKELY(!thread)) return false;
    abandon_frames_below(thread, call);
    // The frame is missing if counting has stopped and started again during the call.
    uint32_t count = thread->frame_count;
    if (UNLIKELY(!count || thread->tables->frames[count - 1].call != call)) return false;
    const struct function_hook *hook = &function_hooks[call->hook];
    end_innermost(thread, count);
    if (hook->reading == READ_ALLOCATION && call->result) {
        struct shape shape = shape_in(innermost_frame(thread));
        allocation_made((const void *)call->result, call->arguments[hook->argument], &shape,
                        device_of(thread, hook, call));
    } else if (hook->reading == READ_TEAM) {
        openmp_end_region(thread, call);
    } else if (hook->reading == READ_STEP) {
        span_count(STEP_SPAN, hook->label, clock_between(call->scratch[0], clock_fast()));
    } else if (hook->reading == READ_GGML_BARRIER) {
        ggml_leave_barrier(thread);
    } else if (hook->reading == READ_LLAMA_BATCH && (int32_t)call->result == 0) {
        llama_count_tokens(thread, (const void *)call->arguments[hook->argument],
                           clock_between(call->scratch[0], clock_fast()));
    }
    return true;
}

HOT bool hooked_call_enter(struct hooked_call *call) {
    const struct function_hook *hook = &function_hooks[call->hook];
    call->original = hook->original;
    if (!function_set_has(&active_functions, call->hook)) return false;
    if (hook->is_opaque && probe_skip(call->hook)) return false;
    if (hook->reading == READ_XLA_THUNK && xla_skip_thunk(hook, call)) return false;
    return hook->keeps_wide_vectors ? arch_call_keeping_wide_vectors(call, enter) : enter(call);
}

HOT void hooked_call_leave(struct hooked_call *call) {
    if (function_hooks[call->hook].keeps_wide_vectors) arch_call_keeping_wide_vectors(call, leave);
    else leave(call);
}

// Returns the call that is being unwound, or NULL if it is not among the thread's frames.
static const struct hooked_call *being_unwound(const struct thread *thread,
                                               const uintptr_t *context) {
    for (uint32_t index = 0; index < thread->frame_count; index++) {
        const struct hooked_call *call = thread->tables->frames[index].call;
        if (call && hooked_call_is_unwound(call, context)) return call;
    }
    return NULL;
}

int hooked_call_unwind(int version, int actions, uint64_t kind, const void *exception,
                       const uintptr_t *context) {
    (void)version, (void)kind, (void)exception;
    struct thread *thread = actions & UNWIND_CLEANUP_PHASE ? thread_current() : NULL;
    const struct hooked_call *call = thread ? being_unwound(thread, context) : NULL;
    if (!call) return UNWIND_CONTINUE;
    abandon_frames_below(thread, call);
    uint32_t count = thread->frame_count;
    if (!count || thread->tables->frames[count - 1].call != call) return UNWIND_CONTINUE;
    struct hooked_frame frame = end_innermost(thread, count);
    const struct function_hook *hook = &function_hooks[frame.hook];
    if (hook->reading == READ_ALLOCATION && hook->is_on_gpu && frame.call)
        gpu_memory_ran_out(device_of(thread, hook, frame.call),
                           frame.call->arguments[hook->argument]);
    return UNWIND_CONTINUE;
}
