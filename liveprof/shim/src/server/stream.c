#include "server/stream.h"

#include "base/clock.h"
#include "engines/instances.h"
#include "record/modules.h"
#include "server/collector.h"
#include "server/log_stream.h"
#include "server/subscriber.h"
#include "sim/simulation.h"
#include "wire/batch.h"
#include "wire/log.h"

#define FIRST_TICK_DELAY (100 * MILLISECOND)  // New hooks show their first counts this soon.
#define KEYFRAME_INTERVAL (60 * SECOND)
#define FINAL_BACKLOG (1u << 20)  // This much may queue up if no keyframe could replace the tick.
#define SIMULATION_BACKLOG (LOG_BACKLOG + (16u << 20))  // No keyframe has its windows either.

static uint64_t next_tick = NEVER;

uint64_t stream_next_tick(void) {
    return next_tick;
}

void stream_forget_after_fork(void) {
    next_tick = NEVER;
}

static void queue(struct subscriber *subscriber, const struct packer *frame) {
    packer_append(&subscriber->outbox, frame->bytes, frame->length);
    subscriber->is_in_sync = !frame->failed;
    subscriber->is_broken |= frame->failed;
}

static void queue_keyframe(struct subscriber *subscriber) {
    struct packer keyframe = {0};
    collector_write_keyframe(&keyframe, subscriber->pauses);
    queue(subscriber, &keyframe);
    packer_free(&keyframe);
    subscriber->next_keyframe = clock_monotonic() + KEYFRAME_INTERVAL;
}

// An idle subscriber is not sent what others have asked for. It still needs something to read,
// since only that makes it renew its lease.
static void queue_nothing(struct subscriber *subscriber) {
    struct batch batch = batch_begin(&subscriber->outbox, clock_monotonic());
    batch_end(&batch);
}

static bool is_left_out(const struct subscriber *subscriber) {
    return subscriber_is_idle(subscriber) && !hook_set_is_empty(hooks_active());
}

// Its next keyframe is a new baseline, so it is never given what is counted until then.
static void start_afresh(struct subscriber *subscriber) {
    subscriber->pauses++;
    subscriber->is_in_sync = false;
}

static void send_tick(struct subscriber *subscriber, const struct packer *tick, bool is_final) {
    if (is_left_out(subscriber)) start_afresh(subscriber);
    // After its first keyframe, a new subscriber gets others' counts only once it has said what it
    // wants.
    bool is_undecided =
        !subscriber->has_leased && subscriber->next_keyframe && !hook_set_is_empty(hooks_active());
    if (is_undecided) subscriber->is_in_sync = false;
    subscriber_send(subscriber);
    size_t backlog = simulation_is_open() ? SIMULATION_BACKLOG : is_final ? FINAL_BACKLOG : 0;
    // A subscriber that is behind skips ticks, and a later keyframe brings its totals up to date.
    if (subscriber->outbox.length > backlog) {
        if (subscriber->is_in_sync)
            log_message("viewer %u is behind, and skips ticks", subscriber_index(subscriber));
        subscriber->is_in_sync = false;
        return;
    }
    if (is_left_out(subscriber) || is_undecided) {
        queue_nothing(subscriber);
    } else {
        if (subscriber->is_in_sync) queue(subscriber, tick);
        if (!subscriber->is_in_sync || clock_monotonic() >= subscriber->next_keyframe)
            queue_keyframe(subscriber);
    }
    subscriber_send(subscriber);
}

static void plan_next_tick(void) {
    bool has_slow_ticks = !simulation_is_open();
    EACH_SUBSCRIBER (subscriber)
        if (subscriber->has_said_hello) has_slow_ticks &= subscriber->hooks.has_slow_ticks;
    next_tick = clock_monotonic() + TICK_INTERVAL * (has_slow_ticks ? 2 : 1);
}

void stream_tick(bool is_final) {
    if (next_tick == NEVER) return;
    struct packer tick = {0};
    collector_write_tick(&tick, is_final);
    log_stream_send(true);
    EACH_SUBSCRIBER (subscriber)
        if (subscriber->has_said_hello) send_tick(subscriber, &tick, is_final);
    packer_free(&tick);
    hooks_maintain();
    plan_next_tick();
}

void stream_say_goodbye(int exit_status) {
    EACH_SUBSCRIBER (subscriber) {
        if (!subscriber->is_in_sync && !subscriber_is_idle(subscriber)) continue;
        size_t frame = pack_frame_begin(&subscriber->outbox);
        pack_map(&subscriber->outbox, 1);
        pack_string(&subscriber->outbox, "goodbye");
        if (exit_status < 0) pack_nil(&subscriber->outbox);
        else pack_uint(&subscriber->outbox, (uint64_t)exit_status);
        pack_frame_end(&subscriber->outbox, frame);
        subscriber_send(subscriber);
    }
}

// The keyframe has no counts, not even those of threads that are already at work. They are in the
// first tick.
static void begin_epoch(void) {
    bool has_started = collector_start();
    log_message(has_started
                    ? "a new epoch begins"
                    : "counting cannot begin: there is no memory, or a thread is stuck in a hook");
    EACH_SUBSCRIBER (subscriber) {
        subscriber->is_in_sync = false;
        subscriber->is_broken |= !has_started;
        if (!has_started || !subscriber->has_said_hello || is_left_out(subscriber)) continue;
        queue_keyframe(subscriber);
        subscriber_send(subscriber);
    }
    if (has_started) plan_next_tick();
    else next_tick = NEVER;
}

struct plan_problems stream_follow_leases(void) {
    struct hook_set wanted = {0}, before = hooks_active();
    bool is_wanted = false;
    EACH_SUBSCRIBER (subscriber) {
        is_wanted |= subscriber->has_said_hello;
        hook_set_add(&wanted, &subscriber->hooks);
    }

    bool is_shrinking = hook_set_keeps_more_state(&before, &wanted);
    bool is_switching = hook_set_is_empty(before) != hook_set_is_empty(wanted);
    bool is_losing_kernels = before.times_kernels && !wanted.times_kernels;
    if (is_wanted && (is_shrinking || is_switching || is_losing_kernels)) stream_tick(true);
    struct plan_problems problems = hooks_apply(wanted);
    log_stream_send(false);  // That brings the log's limits up to date.
    if (is_wanted)
        log_message("hooks: ops %d, allocator %d, details %d, kernels %d, budget %u ppm",
                    wanted.times_ops, wanted.hooks_allocator, wanted.reads_details,
                    wanted.times_kernels, hooks_budget());
    if (!is_wanted) {
        collector_stop();
        counter_file_close();
        modules_clear();
        instances_forget();
        next_tick = NEVER;
    } else if (is_wanted && (next_tick == NEVER || is_shrinking)) {
        begin_epoch();
    }
    if (next_tick != NEVER && hook_set_exceeds(&wanted, &before))
        next_tick = clock_monotonic() + FIRST_TICK_DELAY;
    return problems;
}

struct plan_problems stream_change_lease(struct subscriber *subscriber, struct hook_set hooks) {
    bool was_counting = !hook_set_is_empty(subscriber->hooks),
         will_count = !hook_set_is_empty(hooks);
    bool was_left_out = is_left_out(subscriber), was_sampled = hooks_budget();
    // Others' hooks may stay on across this change, so a tick divides its own counts from theirs.
    if (was_counting && !will_count) stream_tick(true);
    subscriber->hooks = hooks;
    subscriber->has_leased = true;
    struct plan_problems problems = stream_follow_leases();
    if (was_counting || !will_count) return problems;
    // A viewer that wants exact counts is not given the estimates from just before it came.
    if (was_left_out || (was_sampled && !hooks_budget())) start_afresh(subscriber);
    if (!subscriber->is_in_sync) stream_tick(false);
    return problems;
}
