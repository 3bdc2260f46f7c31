#include "server/server.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "base/own_thread.h"
#include "gpu/cuda/cuda_thread.h"
#include "python/instrument.h"
#include "record/capture.h"
#include "server/log_stream.h"
#include "server/rendezvous.h"
#include "server/requests.h"
#include "server/stream.h"
#include "server/wakeup.h"
#include "sim/simulation.h"
#include "wire/log.h"

#define EXIT_TIMEOUT (200 * MILLISECOND)
#define REFUSAL_PAUSE (10 * MILLISECOND)
#define FIRST_VIEWER_TIMEOUT (5 * SECOND)
#define PAUSE_TIMEOUT (100 * MILLISECOND)
// The loop must notice when the program's last thread has ended.
#define LONGEST_SLEEP TICK_INTERVAL
#define LOG_INTERVAL (20 * MILLISECOND)

enum exit_stage { NOT_EXITING, FLUSH_WANTED, FLUSHED };
enum pause_state { NOT_PAUSED, PAUSE_REQUESTED, PAUSED };

static bool is_serving;
static bool is_resident;        // The server stays when no viewer is left.
static uint64_t awaited_until;  // Otherwise it waits for its first viewer until this time.
static enum exit_stage exit_stage;
static enum pause_state pause_state;
static long own_tid;
static int exit_status = -1;
static size_t unsent_at_exit;  // In bytes, for the viewer that the exit is waiting for.

static void flush_at_exit(void) {
    hooks_freeze();
    if (!ACQUIRE(is_serving) || !CAS(exit_stage, NOT_EXITING, FLUSH_WANTED)) return;
    wakeup_send();
    // A simulator's last tick is large and may hold its whole run. So it gets longer, and its time
    // starts again whenever a viewer has read more.
    bool is_simulator = simulation_is_open();
    uint64_t timeout = EXIT_TIMEOUT * (is_simulator ? 10 : 1), since = clock_monotonic();
    size_t unsent = 0;
    while (ACQUIRE(exit_stage) != FLUSHED &&
           (clock_monotonic() < since + timeout || request_log_may_block())) {
        clock_sleep(200 * MICROSECOND);
        if (!is_simulator || LOAD(unsent_at_exit) == unsent) continue;
        unsent = LOAD(unsent_at_exit);
        since = clock_monotonic();
    }
}

static void note_exit_status(int status, void *unused) {
    (void)unused;
    STORE(exit_status, status & 0xff);
}

bool server_watch_exit(void) {
    if (!fork_safe_atexit(flush_at_exit)) return false;
    fork_safe_on_exit(note_exit_status);
    return true;
}

static void handle_request(struct subscriber *subscriber, struct cursor request) {
    static bool is_ahead_of_engine;
    request_handle(subscriber, request);
    // Exit handlers run newest first. Ours is registered again once an engine is hooked, so that it
    // runs before the destructors of the objects that the hooks use.
    if (subscriber->hooks.times_ops && !is_ahead_of_engine)
        is_ahead_of_engine = server_watch_exit();
}

// The caller holds the fork lock.
static void close_descriptors(void) {
    EACH_SUBSCRIBER (subscriber) {
        descriptor_close(&subscriber->connection);
        descriptor_close(&subscriber->passed_descriptor);
    }
    wakeup_close();
    rendezvous_close();
}

void server_forget_after_fork(void) {
    is_serving = is_resident = false;
    exit_stage = NOT_EXITING;
    pause_state = NOT_PAUSED;
    close_descriptors();
}

bool server_open(void) {
    awaited_until = clock_monotonic() + FIRST_VIEWER_TIMEOUT;
    fork_lock();
    bool is_open = wakeup_open() && rendezvous_open();
    if (!is_open) close_descriptors();
    fork_unlock();
    return is_open;
}

static void accept_subscriber(void) {
    struct descriptor connection = {0};
    fork_lock();
    bool is_added = rendezvous_accept(&connection) && subscriber_add(connection);
    if (!is_added) descriptor_close(&connection);
    fork_unlock();
    // With no descriptor to spare, the viewer stays in the backlog, and the loop would spin.
    if (!is_added) clock_sleep(REFUSAL_PAUSE);
}

static void remove_lapsed_subscribers(void) {
    bool has_removed = false;
    EACH_SUBSCRIBER (subscriber) {
        if (!subscriber->is_broken && clock_monotonic() < subscriber->expiry) continue;
        log_message("viewer %u %s", subscriber_index(subscriber),
                    subscriber->is_broken ? "has disconnected" : "has let its lease lapse");
        if (subscriber->has_said_hello) awaited_until = 0;
        requests_note_leaving(subscriber);
        subscriber_remove(subscriber);
        has_removed = true;
    }
    if (has_removed) stream_follow_leases();
}

// Returns whether a viewer is waiting to connect.
static bool await_work(void) {
    struct pollfd watched[2 + MAX_SUBSCRIBERS] = {{rendezvous_listener()->number, POLLIN, 0},
                                                  {wakeup_reader()->number, POLLIN, 0}};
    nfds_t count = 2;
    uint64_t deadline = clock_monotonic() + (log_stream_send(false) ? LOG_INTERVAL : LONGEST_SLEEP);
    if (stream_next_tick() < deadline) deadline = stream_next_tick();
    EACH_SUBSCRIBER (subscriber) {
        short events = subscriber->outbox.length ? POLLIN | POLLOUT : POLLIN;
        watched[count++] = (struct pollfd){subscriber->connection.number, events, 0};
        if (subscriber->expiry < deadline) deadline = subscriber->expiry;
    }
    uint64_t milliseconds = clock_between(clock_monotonic(), deadline) / MILLISECOND + 1;
    return poll(watched, count, (int)milliseconds) > 0 && watched[0].revents;
}

// If the target was stopped, its viewers had nothing to read, and so no reason to renew.
static void extend_leases_after_stall(void) {
    uint64_t now = clock_monotonic();
    if (clock_between(stream_next_tick(), now) < SECOND) return;
    EACH_SUBSCRIBER (subscriber) subscriber->expiry = now + subscriber->lease_length;
}

static void flush_if_exiting(void) {
    static bool has_ticked;
    if (ACQUIRE(exit_stage) != FLUSH_WANTED) return;
    if (!has_ticked) {
        log_message("the program is exiting");
        stream_tick(true);
        stream_say_goodbye(LOAD(exit_status));
    }
    has_ticked = true;
    log_stream_send(true);
    EACH_SUBSCRIBER (subscriber) {
        // The subscriber will have no chance to ask for its capture.
        while (capture_is_owned_by(subscriber)) capture_write_next(&subscriber->outbox);
        STORE(unsent_at_exit, subscriber->outbox.length);
        if (subscriber->outbox.length) return;
    }
    RELEASE(exit_stage, FLUSHED);
}

static bool is_wanted(void) {
    if (own_threads_are_alone(1 + cuda_has_thread() + instrument_has_thread())) return false;
    EACH_SUBSCRIBER (subscriber) return true;
    return LOAD(is_resident) || clock_monotonic() < awaited_until;
}

// Returns true if the server is only pausing.
static bool serve(void) {
    for (;;) {
        bool has_caller = await_work();
        if (!rendezvous_is_intact() || !descriptor_is_ours(wakeup_reader())) {
            log_message("the program has closed our descriptors");
            return false;
        }
        wakeup_receive();
        if (CAS(pause_state, PAUSE_REQUESTED, PAUSED)) return true;
        EACH_SUBSCRIBER (subscriber) {
            subscriber_receive(subscriber, handle_request);
            requests_pass_on_answers(subscriber);
            if (subscriber->wants_log) log_write(&subscriber->outbox, &subscriber->messages_sent);
            subscriber_send(subscriber);
        }
        extend_leases_after_stall();
        remove_lapsed_subscribers();
        if (has_caller) accept_subscriber();
        if (clock_monotonic() >= stream_next_tick()) stream_tick(false);
        flush_if_exiting();
        if (!is_wanted()) return false;
    }
}

static void stop(void) {
    stream_tick(true);
    EACH_SUBSCRIBER (subscriber) subscriber->is_broken = true;
    remove_lapsed_subscribers();
    // This is one step under the lock, so that whoever finds no socket can start another server.
    fork_lock();
    close_descriptors();
    STORE(is_resident, false);
    RELEASE(is_serving, false);
    fork_unlock();
}

void *server_run(void *unused) {
    prctl(PR_SET_NAME, "liveprof");
    STORE(own_tid, syscall(SYS_gettid));
    if (!serve()) stop();
    return unused;
}

bool server_claim(void) {
    fork_lock();
    bool is_first = !EXCHANGE(is_serving, true);
    fork_unlock();
    return is_first;
}

void server_release(void) {
    RELEASE(is_serving, false);
}

bool server_is_claimed(void) {
    return ACQUIRE(is_serving);
}

void server_stay_resident(void) {
    STORE(is_resident, true);
}

void server_expect_no_viewer(void) {
    awaited_until = 0;
}

bool server_start_thread(void) {
    if (own_thread_start(server_run)) return true;
    stop();
    return false;
}

bool server_pause(void) {
    if (!ACQUIRE(is_serving) || !CAS(pause_state, NOT_PAUSED, PAUSE_REQUESTED)) return false;
    wakeup_send();
    // The kernel still counts a thread for a moment after it has ended. Signal 0 fails only after
    // that.
    uint64_t deadline = clock_monotonic() + PAUSE_TIMEOUT;
    while (clock_monotonic() < deadline && ACQUIRE(is_serving) &&
           (ACQUIRE(pause_state) != PAUSED || syscall(SYS_tgkill, getpid(), LOAD(own_tid), 0) == 0))
        clock_sleep(20 * MICROSECOND);
    return !CAS(pause_state, PAUSE_REQUESTED, NOT_PAUSED);
}

void server_resume(void) {
    if (CAS(pause_state, PAUSED, NOT_PAUSED)) server_start_thread();
}
