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
static struct thread states[MAX_THREADS];
static uint32_t states_count;
static uint32_t pin_count;
static void (*on_uncounted_work)(void);
static bool is_out_of_memory;
static const void *our_thread;
static struct thread_buffer *spare_buffer;

// A child of a raw clone() runs no fork handler, and must not count into its parent's counter file.
// So the kernel zeroes these pages in every child. The margins keep all else out of them.
static struct {
    char margin_before[MAX_PAGE_BYTES - MIN_PAGE_BYTES];
    _Alignas(MIN_PAGE_BYTES) uint32_t epoch;
    // A shortcut past pthread_getspecific(), which every hook would otherwise call. It only has
    // states of this epoch.
    struct thread *states[1 << RECENT_BITS];
    char margin_after[MAX_PAGE_BYTES - MIN_PAGE_BYTES];
} current;

static const void *control_block(void) {
    return __builtin_thread_pointer();
}

static struct thread **recent_state(void) {
    return &current.states[fib_hash((uintptr_t)control_block()) >> (64 - RECENT_BITS)];
}

static void forget_calls(struct thread *thread, uint32_t tid) {
    RELEASE(thread->depth, 0);
    STORE(thread->suspended_count, 0);
    STORE(thread->leader, 0);
    STORE(thread->role, 0);
    thread->frame_count = thread->dropped_ranges = thread->open_spans = thread->node_count = 0;
    thread->step_start = 0;
    thread->arithmetic_call = thread->announced_from = NULL;
    thread->beam_size = 0;
    thread->is_in_region = thread->is_before_node = false;
    status_set_depth(thread->status, 0);
    STORE(thread->status->span, 0);
    STORE(thread->status->tid, tid);
}

static void release_state(void *state) {
    struct thread *thread = state;
    if (thread->epoch == threads_epoch()) forget_calls(thread, 0);
    CAS(*recent_state(), thread, NULL);
    RELEASE(thread->epoch, 0);
    RELEASE(thread->owner, NULL);
}

bool threads_init(void) {
    pages_wipe_on_fork(&current.epoch, (size_t)(current.margin_after - (char *)&current.epoch));
    return counter_file_init() && pthread_key_create(&state_key, release_state) == 0;
}

void threads_forget_after_fork(void) {
    // The forking thread may be in a hook, so the tables stay mapped, and go to new threads.
    for (uint32_t index = 0; index < threads_count(); index++)
        states[index] = (struct thread){.tables = states[index].tables,
                                        .status = &counter_file->statuses[index],
                                        .has_no_buffer = true};
    current.epoch = 0;
    memset(current.states, 0, sizeof current.states);
    pin_count = 0;
    spare_buffer = NULL;
    our_thread = NULL;
    pthread_setspecific(state_key, NULL);
    counter_file_forget_after_fork();
}

uint32_t threads_epoch(void) {
    return LOAD_IN_ORDER(current.epoch);
}

void threads_on_uncounted_work(void (*callback)(void)) {
    STORE(on_uncounted_work, callback);
}

COLD static bool note_uncounted_work(void) {
    void (*callback)(void) = LOAD(on_uncounted_work);
    if (callback) callback();
    return threads_epoch();
}

bool threads_are_counting(void) {
    return LIKELY(threads_epoch()) || note_uncounted_work();
}

void threads_start(uint32_t epoch) {
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        struct thread_buffer *buffer =
            thread && thread->has_no_buffer ? counter_file_add_buffer() : NULL;
        if (!buffer) continue;
        thread->has_no_buffer = false;
        thread_return_buffer(thread, buffer);
    }
    STORE(counter_file->status_count, threads_count());
    STORE(is_out_of_memory, false);
    (void)EXCHANGE(current.epoch, epoch);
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
    return ACQUIRE(states[index].tables) ? &states[index] : NULL;
}

static struct thread *reuse_state(void) {
    for (uint32_t index = 0, count = threads_count(); index < count; index++) {
        struct thread *thread = threads_get(index);
        if (thread && !LOAD(thread->owner) && CAS(thread->owner, NULL, control_block()))
            return thread;
    }
    return NULL;
}

static struct thread *add_state(void) {
    uint32_t index = FETCH_ADD(states_count, 1);
    if (index >= MAX_THREADS) return NULL;
    struct thread *thread = &states[index];
    struct thread_tables *tables = pages_reserve(sizeof *tables);
    if (!tables || !(thread->buffer = counter_file_add_buffer())) {
        // Remember the failure, so that later hooks don't repeat the system call.
        STORE(is_out_of_memory, true);
        return NULL;
    }
    thread->status = &counter_file->statuses[index];
    STORE(thread->owner, control_block());
    RELEASE(thread->tables, tables);
    FETCH_ADD(counter_file->status_count, 1);
    return thread;
}

// The epoch is pinned, so that the counter file stays open while a buffer is added to it.
static struct thread *create_state(void) {
    if (threads_count() == MAX_THREADS || LOAD(is_out_of_memory) || !threads_pin_epoch())
        return NULL;
    struct thread *thread = add_state();
    threads_unpin_epoch();
    return thread;
}

COLD static struct thread *claim_state(void) {
    struct thread *thread = reuse_state();
    if (!thread) thread = create_state();
    if (thread && pthread_setspecific(state_key, thread) == 0) {
        thread->is_ours = control_block() == LOAD(our_thread);
        thread->ignored_while = NULL;
        thread->random_state = (uint32_t)clock_fast();
        STORE(thread->tid, (uint32_t)syscall(SYS_gettid));
        return thread;
    }
    if (thread) release_state(thread);
    count_drop();
    return NULL;
}

INLINED struct thread *thread_if_recent(void) {
    struct thread *thread = ACQUIRE(*recent_state());
    return LIKELY(thread && LOAD(thread->owner) == control_block()) ? thread : NULL;
}

COLD static struct thread *look_up_state(void) {
    uint32_t epoch = threads_epoch();
    struct thread *thread = epoch ? pthread_getspecific(state_key) ?: claim_state() : NULL;
    if (!thread) return NULL;
    if (thread->epoch != epoch) {
        // Calls from before a gap in the counting may have ended unseen.
        forget_calls(thread, thread->tid);
        thread->is_ours = control_block() == LOAD(our_thread);
        thread->ignored_while = NULL;
        RELEASE(thread->epoch, epoch);
    }
    // If the epoch has ended meanwhile, the shortcuts may have been cleared just before this one.
    (void)EXCHANGE(*recent_state(), thread);
    if (threads_epoch() != epoch) STORE(*recent_state(), NULL);
    return thread;
}

INLINED struct thread *thread_current(void) {
    return thread_if_recent() ?: look_up_state();
}

void thread_ignore_while(struct thread *thread, bool (*condition)(struct thread *)) {
    thread->ignored_while = condition;
    thread->is_ours = true;
}

COLD static bool is_still_ignored(struct thread *thread) {
    if (!thread->ignored_while || thread->ignored_while(thread)) return true;
    thread->ignored_while = NULL;
    return thread->is_ours = false;
}

INLINED bool thread_is_ignored(struct thread *thread) {
    return UNLIKELY(thread->is_ours) && is_still_ignored(thread);
}

INLINED struct thread *thread_at_work(void) {
    struct thread *thread = thread_if_recent();
    if (UNLIKELY(!thread) && threads_are_counting()) thread = look_up_state();
    return LIKELY(thread && !thread_is_ignored(thread)) ? thread : NULL;
}

void thread_set_ours(bool is_ours) {
    if (is_ours) STORE(our_thread, control_block());
    else CAS(our_thread, control_block(), NULL);
}

INLINED struct thread_buffer *thread_take_buffer(struct thread *thread) {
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
    buffer->overhead.fixed += cost;
    thread_return_buffer(thread, buffer);
}

// Returns NULL if the thread is still inside a hook at the deadline.
static struct thread_buffer *await_buffer(struct thread *thread, uint64_t deadline) {
    for (;;) {
        struct thread_buffer *buffer = LOAD_IN_ORDER(thread->buffer);
        if (buffer || clock_monotonic() >= deadline) return buffer;
        // Sleep rather than spin, since the thread may be waiting for our core.
        clock_sleep(RETRY_PAUSE);
    }
}

void threads_collect(void (*drain)(struct thread_buffer *), uint64_t timeout) {
    if (!spare_buffer && !(spare_buffer = counter_file_add_buffer())) return;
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
            counter_file_remove_buffer(buffer);
    return thread->has_no_buffer;
}

bool threads_stop(uint64_t timeout) {
    (void)EXCHANGE(current.epoch, 0);
    for (size_t i = 0; i < LENGTH(current.states); i++)
        if (LOAD_IN_ORDER(current.states[i])) STORE(current.states[i], NULL);
    uint64_t deadline = clock_monotonic() + timeout;
    bool have_all_left = true;
    while (LOAD_IN_ORDER(pin_count) && clock_monotonic() < deadline) clock_sleep(RETRY_PAUSE);
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        if (!thread) continue;
        have_all_left &= take_buffer_away(thread, deadline);
        pages_clear(thread->tables, sizeof *thread->tables);
    }
    counter_file_remove_buffer(EXCHANGE(spare_buffer, NULL));
    return have_all_left && clock_monotonic() < deadline;
}

void threads_await_hooks(uint64_t timeout) {
    uint64_t deadline = clock_monotonic() + timeout;
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *thread = threads_get(index);
        if (thread && !thread->has_no_buffer) await_buffer(thread, deadline);
    }
}
