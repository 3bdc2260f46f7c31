#include "server/stream.h"

#include "base/clock.h"
#include "engines/instances.h"
#include "record/modules.h"
#include "server/collector.h"
#include "server/subscriber.h"
#include "sim/simulation.h"
#include "wire/log.h"

#define FIRST_TICK_DELAY (100 * MILLISECOND)  // New hooks show their first counts this soon.
#define KEYFRAME_INTERVAL (60 * SECOND)
#define FINAL_BACKLOG (1u << 20)  // This much may queue up if no keyframe could replace the tick.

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

void stream_tick(bool is_final) {
    if (next_tick == NEVER) return;
    struct packer tick = {0}, keyframe = {0};
    bool has_slow_ticks = !simulation_is_open();
    collector_write_tick(&tick, is_final);
    uint64_t now = clock_monotonic();

    EACH_SUBSCRIBER (subscriber) {
        if (!subscriber->has_said_hello) continue;
        has_slow_ticks &= subscriber->hooks.has_slow_ticks;
        subscriber_send(subscriber);
        // A subscriber that is behind skips ticks, and a later keyframe brings its totals up to
        // date.
        if (subscriber->outbox.length > (is_final || simulation_is_open() ? FINAL_BACKLOG : 0)) {
            if (subscriber->is_in_sync)
                log_message("viewer %u is behind, and skips ticks", subscriber_index(subscriber));
            subscriber->is_in_sync = false;
            continue;
        }
        if (subscriber->is_in_sync) queue(subscriber, &tick);
        if (!subscriber->is_in_sync || now >= subscriber->next_keyframe) {
            if (!keyframe.length) collector_write_keyframe(&keyframe);
            queue(subscriber, &keyframe);
            subscriber->next_keyframe = now + KEYFRAME_INTERVAL;
        }
        subscriber_send(subscriber);
    }
    packer_free(&tick);
    packer_free(&keyframe);
    next_tick = now + TICK_INTERVAL * (has_slow_ticks ? 2 : 1);
}

static void begin_epoch(void) {
    bool has_started = collector_start();
    log_message(has_started
                    ? "a new epoch begins"
                    : "counting cannot begin: there is no memory, or a thread is stuck in a hook");
    EACH_SUBSCRIBER (subscriber) {
        subscriber->is_in_sync = false;
        subscriber->is_broken |= !has_started;
    }
    next_tick = has_started ? 0 : NEVER;
    stream_tick(false);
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
    if (is_wanted)
        log_message("hooks: ops %d, allocator %d, details %d, kernels %d, budget %u ppm",
                    wanted.times_ops, wanted.hooks_allocator, wanted.reads_details,
                    wanted.times_kernels, hooks_budget());
    if (!is_wanted) {
        collector_stop();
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
