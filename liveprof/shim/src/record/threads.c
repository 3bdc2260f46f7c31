#include "record/threads.h"

#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pages.h"

#define RECENT_BITS 10
#define RETRY_PAUSE (100 * MICROSECOND)

// This is a pthread key, because thread-local storage would call malloc in a thread's first hook.
// Also, only a key tells us when the thread ends.
static pthread_key_t state_key;
static struct thread *states[MAX_THREADS];
static uint32_t states_count;
static uint32_t current_epoch;
static uint32_t pin_count;
static void (*on_uncounted_work)(void);
static bool is_out_of_memory;
static struct thread_buffer *spare_buffer;

// A shortcut past pthread_getspecific(), which every hook would otherwise call.
static struct thread *recent_states[1 << RECENT_BITS];

static const void *control_block(void) {
    return __builtin_thread_pointer();
}

static void forget_calls(struct thread *thread) {
    RELEASE(thread->depth, 0);
    STORE(thread->leader, 0);
    STORE(thread->role, 0);
    thread->frame_count = thread->dropped_ranges = 0;
    thread->beam_size = thread->next_samples = 0;
    thread->is_in_region = false;
}

static void release_state(void *state) {
    struct thread *thread = state;
    forget_calls(thread);
    RELEASE(thread->owner, NULL);
}

bool threads_init(void) {
    return pthread_key_create(&state_key, release_state) == 0;
}

void threads_forget_after_fork(void) {
    // Any of them may have been half written, so none is used again.
    memset(states, 0, sizeof states);
    memset(recent_states, 0, sizeof recent_states);
    states_count = pin_count = current_epoch = 0;
    spare_buffer = NULL;
    pthread_setspecific(state_key, NULL);
}

uint32_t threads_epoch(void) {
    return ACQUIRE(current_epoch);
}

void threads_on_uncounted_work(void (*callback)(void)) {
    STORE(on_uncounted_work, callback);
}

COLD void threads_note_uncounted_work(void) {
    void (*callback)(void) = LOAD(on_uncounted_work);
    if (callback) callback();
}

void threads_start(uint32_t epoch) {
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        struct thread_buffer *buffer =
            thread && thread->has_no_buffer ? thread_buffer_create() : NULL;
        if (!buffer) continue;
        thread->has_no_buffer = false;
        thread_return_buffer(thread, buffer);
    }
    STORE(is_out_of_memory, false);
    (void)EXCHANGE(current_epoch, epoch);
}

bool threads_pin_epoch(void) {
    __atomic_fetch_add(&pin_count, 1, __ATOMIC_SEQ_CST);
    if (LIKELY(threads_epoch())) return true;
    threads_unpin_epoch();
    return false;
}

void threads_unpin_epoch(void) {
    __atomic_fetch_sub(&pin_count, 1, __ATOMIC_RELEASE);
}

uint32_t threads_count(void) {
    uint32_t count = LOAD(states_count);
    return count < MAX_THREADS ? count : MAX_THREADS;
}

struct thread *threads_get(uint32_t index) {
    return ACQUIRE(states[index]);
}

static struct thread *reuse_state(void) {
    for (uint32_t index = 0, count = threads_count(); index < count; index++) {
        struct thread *thread = threads_get(index);
        if (thread && !LOAD(thread->owner) && CAS(thread->owner, NULL, control_block()))
            return thread;
    }
    return NULL;
}

static struct thread *create_state(void) {
    if (threads_count() == MAX_THREADS || LOAD(is_out_of_memory)) return NULL;
    uint32_t index = FETCH_ADD(states_count, 1);
    if (index >= MAX_THREADS) return NULL;
    struct thread *thread = pages_reserve(sizeof *thread);
    if (thread) thread->buffer = thread_buffer_create();
    if (!thread || !thread->buffer) {
        // Remember the failure, so that later hooks don't repeat the system call.
        STORE(is_out_of_memory, true);
        return NULL;
    }
    thread->owner = control_block();
    RELEASE(states[index], thread);
    return thread;
}

COLD static struct thread *claim_state(void) {
    struct thread *thread = reuse_state();
    if (!thread) thread = create_state();
    if (thread && pthread_setspecific(state_key, thread) == 0) {
        thread->is_ours = false;
        thread->random_state = (uint32_t)clock_fast();
        STORE(thread->tid, (uint32_t)syscall(SYS_gettid));
        return thread;
    }
    if (thread) release_state(thread);
    count_drop();
    return NULL;
}

struct thread *thread_current(void) {
    uint32_t epoch = threads_epoch();
    if (UNLIKELY(!epoch)) return NULL;
    struct thread **recent =
        &recent_states[fib_hash((uintptr_t)control_block()) >> (64 - RECENT_BITS)];
    struct thread *thread = ACQUIRE(*recent);
    if (UNLIKELY(!thread || LOAD(thread->owner) != control_block())) {
        if (!(thread = pthread_getspecific(state_key)) && !(thread = claim_state())) return NULL;
        RELEASE(*recent, thread);
    }
    if (UNLIKELY(thread->epoch != epoch)) {
        // Calls from before a gap in the counting may have ended unseen.
        forget_calls(thread);
        RELEASE(thread->epoch, epoch);
    }
    return thread;
}

void thread_mark_ours(void) {
    struct thread *thread = claim_state();
    if (thread) thread->is_ours = true;
}

struct thread_buffer *thread_take_buffer(struct thread *thread) {
    struct thread_buffer *buffer = EXCHANGE(thread->buffer, NULL);
    if (LIKELY(buffer && thread->epoch == threads_epoch())) return buffer;
    if (buffer) thread_return_buffer(thread, buffer);
    else if (threads_epoch()) count_drop();
    return NULL;
}

void thread_return_buffer(struct thread *thread, struct thread_buffer *buffer) {
    RELEASE(thread->buffer, buffer);
}

void thread_count(struct thread *thread, uint64_t key, unsigned column, uint64_t amount,
                  uint32_t cost) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (UNLIKELY(!buffer)) return;
    uint64_t *values = counter_table_values(&buffer->counters, key);
    if (LIKELY(values)) values[column] += amount;
    buffer->overhead.cost += cost;
    thread_return_buffer(thread, buffer);
}

// Returns NULL if the thread is still inside a hook at the deadline.
static struct thread_buffer *await_buffer(struct thread *thread, uint64_t deadline) {
    for (;;) {
        struct thread_buffer *buffer = ACQUIRE(thread->buffer);
        if (buffer || clock_monotonic() >= deadline) return buffer;
        // Sleep rather than spin, since the thread may be waiting for our core.
        clock_sleep(RETRY_PAUSE);
    }
}

void threads_collect(void (*drain)(struct thread_buffer *), uint64_t timeout) {
    if (!spare_buffer && !(spare_buffer = thread_buffer_create())) return;
    uint64_t deadline = clock_monotonic() + timeout;
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        struct thread_buffer *buffer;
        while (thread && !thread->has_no_buffer && (buffer = await_buffer(thread, deadline))) {
            if (!CAS(thread->buffer, buffer, spare_buffer)) continue;
            drain(buffer);
            thread_buffer_empty(buffer);
            spare_buffer = buffer;
            break;
        }
    }
}

static bool take_buffer_away(struct thread *thread, uint64_t deadline) {
    for (struct thread_buffer *buffer;
         !thread->has_no_buffer && (buffer = await_buffer(thread, deadline));)
        if ((thread->has_no_buffer = CAS(thread->buffer, buffer, NULL)))
            thread_buffer_destroy(buffer);
    return thread->has_no_buffer;
}

bool threads_stop(uint64_t timeout) {
    (void)EXCHANGE(current_epoch, 0);
    uint64_t deadline = clock_monotonic() + timeout;
    bool have_all_left = true;
    for (uint32_t index = 0; index < threads_count(); index++)
        if (threads_get(index)) have_all_left &= take_buffer_away(threads_get(index), deadline);
    while (ACQUIRE(pin_count) && clock_monotonic() < deadline) clock_sleep(RETRY_PAUSE);
    thread_buffer_destroy(EXCHANGE(spare_buffer, NULL));
    return have_all_left && clock_monotonic() < deadline;
}

void threads_await_hooks(uint64_t timeout) {
    uint64_t deadline = clock_monotonic() + timeout;
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        if (thread && !thread->has_no_buffer) await_buffer(thread, deadline);
    }
}
