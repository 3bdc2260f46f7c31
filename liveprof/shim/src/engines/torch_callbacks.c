#include "engines/torch_callbacks.h"

#include <dlfcn.h>
#include <pthread.h>

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/fork_lock.h"
#include "engines/torch_tensors.h"
#include "patch/slots.h"
#include "python/python_lines.h"
#include "record/calls.h"
#include "record/modules.h"

#define RECORD_SCOPES 10
#define LABELS (1u << 7)  // RecordScope::USER_SCOPE.
#define FAKE_WORDS 128

typedef struct record_function RecordFunction;

// This mirrors at::RecordFunctionCallback. `start` returns a unique_ptr: see `arch/cpu.h`.
struct callback {
    void **(*start)(void **context, const RecordFunction *);
    void (*end)(const RecordFunction *, void *context);
    double probability;
    bool scopes[RECORD_SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
};
_Static_assert(sizeof(struct callback) == 40, "torch takes this by value");

// The lengths are read from these fields. PyTorch's own counts come from an operator's schema, and
// are wrong when it has thrown and has no outputs.
struct inputs_field {
    const struct torch_value *values;
    size_t count;
};
struct outputs_field {
    const struct torch_value *start, *end;
};

static struct {
    uint64_t (*add)(struct callback);
    void (*remove)(uint64_t handle);
    void (*get_active)(void *result, uint8_t scope);
    const char *(*name)(const RecordFunction *);
    bool (*is_async)(const RecordFunction *);
    size_t (*count_inputs)(const RecordFunction *);
    size_t (*count_outputs)(const RecordFunction *);
} torch;

static bool is_found;
static pthread_mutex_t *callbacks_lock;
static size_t inputs_offset, outputs_offset;
static uint64_t label_handle, timing_handle, detail_handle;

static inline void begin(const RecordFunction *function, bool is_sampled) {
    struct thread *thread = threads_are_counting() ? thread_current() : NULL;
    if (UNLIKELY(!thread || thread->is_ours)) return;
    struct op op = op_named(thread, pytorch_engine, torch.name(function));
    if (UNLIKELY(!op.is_operator && torch.is_async(function))) {
        call_begin_background(function, op, is_sampled ? sampling_weight_at(clock_fast()) : 1);
        return;
    }
    struct call *call = call_begin(thread, function, op);
    if (UNLIKELY(!call)) return;
    call->is_of_torch = true;
    if (is_sampled) call_use_sampling_weight(thread, call);
}

static void **on_label_start(void **context, const RecordFunction *function) {
    *context = NULL;
    begin(function, false);
    return context;
}

static void **on_start(void **context, const RecordFunction *function) {
    *context = NULL;
    begin(function, true);
    return context;
}

// Runs just after on_start(), since torch keeps callbacks in the order they were added.
static void **on_detailed_start(void **context, const RecordFunction *function) {
    *context = NULL;
    struct thread *thread = thread_current();
    struct call *call = thread ? call_innermost(thread) : NULL;
    if (!call || LOAD(call->token) != function) return context;
    call->is_detailed = true;
    if (modules_are_known()) call->attribution = IS_SAMPLED;
    if (call->module == NO_NAME) call->module = python_current_module(thread);
    struct inputs_field inputs = FIELD(struct inputs_field, function, inputs_offset);
    torch_read_inputs(inputs.values, inputs.count, &thread->inputs[thread->depth - 1],
                      &call->module);
    return context;
}

DEFINE_CXX_ENTRY(on_label_start)
DEFINE_CXX_ENTRY(on_start)
DEFINE_CXX_ENTRY(on_detailed_start)

static void on_end(const RecordFunction *function, void *context) {
    (void)context;
    struct thread *thread = thread_current();
    if (UNLIKELY(!thread || thread->is_ours)) return;
    uint64_t now = clock_fast();
    const struct call *call = call_innermost(thread);
    if (UNLIKELY(call && call->is_detailed && LOAD(call->token) == function)) {
        struct outputs_field outputs = FIELD(struct outputs_field, function, outputs_offset);
        torch_shape_allocations(outputs.start, (size_t)(outputs.end - outputs.start), call->start);
    }
    call_end(thread, function, now);
}

static int note_lock(pthread_mutex_t *mutex);
static struct redirection locking = {.hook = (void *)note_lock};
static pthread_t lock_finder;

static int note_lock(pthread_mutex_t *mutex) {
    if (pthread_equal(pthread_self(), LOAD(lock_finder))) callbacks_lock = mutex;
    return ((int (*)(pthread_mutex_t *))LOAD(locking.original))(mutex);
}

// The lock is private to torch, so we watch which one it takes to add a callback that has no scope.
static bool find_lock(void *library) {
    if (redirection_find(&locking, library, "pthread_mutex_lock")) return false;
    fork_lock();
    redirection_apply(&locking);
    STORE(lock_finder, pthread_self());
    uint64_t handle = torch.add((struct callback){.start = CXX_ENTRY(on_start), .probability = 1});
    STORE(lock_finder, 0);
    redirection_undo(&locking);
    torch.remove(handle);
    fork_unlock();
    return callbacks_lock;
}

#define BIND(field) ((torch.field = (__typeof__(torch.field))dlsym(library, plan->field)) != NULL)

const char *torch_callbacks_find(const struct callback_plan *plan) {
    if (is_found) return NULL;
    // If the target is still loading the library, this waits until its constructors have run.
    void *library = dlopen(plan->library, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return "the engine's library is not loaded";
    if (!BIND(get_active)) return "this version of the engine is too old";
    if (!(BIND(add) && BIND(remove) && BIND(name) && BIND(is_async) && BIND(count_inputs) &&
          BIND(count_outputs)))
        return "the engine lacks a function that liveprof calls";
    is_found = find_lock(library);
    return is_found ? NULL : "the lock on the engine's callbacks cannot be found";
}

// Finds the offsets of the inputs and outputs. It has PyTorch count them in a fake RecordFunction,
// in which each word encodes its own index. The low half of each word stays 0: one of them is the
// flag for a schema, which PyTorch would dereference.
static bool find_offsets(void) {
    uint64_t fake[FAKE_WORDS];
    for (uint64_t i = 0; i < FAKE_WORDS; i++) fake[i] = i << 32;
    uint64_t length = torch.count_inputs((const RecordFunction *)fake);
    uint64_t inputs_word = (length >> 32) - 1;
    // Neighbouring squares differ by 2i + 1.
    for (uint64_t i = 0; i < FAKE_WORDS; i++) fake[i] = (i * i * sizeof(struct torch_value)) << 32;
    uint64_t difference = torch.count_outputs((const RecordFunction *)fake) >> 32;
    uint64_t outputs_word = difference / 2;

    if ((uint32_t)length || difference % 2 == 0) return false;
    if (inputs_word >= outputs_word || outputs_word >= FAKE_WORDS) return false;
    inputs_offset = inputs_word * sizeof *fake;
    outputs_offset = outputs_word * sizeof *fake;
    return true;
}

const char *torch_callbacks_allow_details(const struct tensor_layout *layout) {
    if (!is_found) return "ops are not hooked";
    if (!outputs_offset && !find_offsets()) return "this version keeps an op's inputs elsewhere";
    torch_tensors_use_layout(layout);
    return NULL;
}

static void set_callback(uint64_t *handle, bool is_wanted, unsigned scopes,
                         struct callback callback) {
    callback.probability = 1;
    for (int scope = 0; scope < RECORD_SCOPES; scope++)
        callback.scopes[scope] = scopes >> scope & 1;
    if (is_wanted && !*handle) *handle = torch.add(callback);
    if (!is_wanted && *handle) {
        torch.remove(*handle);
        *handle = 0;
    }
}

void torch_callbacks_set(bool is_timing, struct sampling_due due) {
    set_callback(&label_handle, is_timing, LABELS,
                 (struct callback){.start = CXX_ENTRY(on_label_start), .end = on_end});
    set_callback(&timing_handle, is_timing && due.operators, ~LABELS,
                 (struct callback){.start = CXX_ENTRY(on_start), .end = on_end});
    set_callback(
        &detail_handle, is_timing && due.details, ~0u,
        (struct callback){
            .start = CXX_ENTRY(on_detailed_start), .needs_inputs = true, .needs_outputs = true});
}

void torch_callbacks_unlock_after_fork(void) {
    if (callbacks_lock) *callbacks_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
