#include "server.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "capture.h"
#include "clock.h"
#include "collector.h"
#include "fork_lock.h"
#include "rendezvous.h"
#include "requests.h"
#include "simulation.h"
#include "stream.h"

#define EXIT_PATIENCE (200 * MILLISECOND)
#define REFUSAL_PAUSE (10 * MILLISECOND)

enum exit_stage { NOT_EXITING, FLUSH_WANTED, FLUSHED };

static bool is_serving, is_initialized;
static enum exit_stage exit_stage;
// A socket pair, since every eventfd has the same inode and could not be told from the target's.
static struct descriptor wake_reader, wake_writer;

void server_wake(void) {
    fork_lock();
    if (descriptor_is_ours(&wake_writer)) send(wake_writer.number, "", 1, MSG_NOSIGNAL);
    fork_unlock();
}

static void flush_at_exit(void) {
    hooks_freeze();
    if (!ACQUIRE(is_serving) || !REPLACE(exit_stage, NOT_EXITING, FLUSH_WANTED)) return;
    server_wake();
    // A simulator's last tick is large, and can be all of its run.
    uint64_t deadline = clock_monotonic() + EXIT_PATIENCE * (simulation_is_open() ? 10 : 1);
    while (ACQUIRE(exit_stage) != FLUSHED && clock_monotonic() < deadline)
        clock_sleep(200 * MICROSECOND);
}

void server_exit_before_engine(void) {
    static bool is_registered;
    if (!is_registered) is_registered = fork_safe_atexit(flush_at_exit);
}

// With the fork lock held.
static void close_descriptors(void) {
    EACH_SUBSCRIBER (subscriber) descriptor_close(&subscriber->connection);
    descriptor_close(&wake_reader);
    descriptor_close(&wake_writer);
    rendezvous_close();
}

static void prepare_for_fork(void) {
    fork_lock();
    hooks_prepare_for_fork();
}

static void become_inert_child(void) {
    is_serving = false;
    exit_stage = NOT_EXITING;
    hooks_go_inert();
    stream_forget_after_fork();
    simulation_forget_after_fork();
    requests_forget_after_fork();
    close_descriptors();
    fork_unlock();
}

static const char *open_descriptors(void) {
    int pair[2] = {-1, -1};
    fork_lock();
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair);
    bool has_reader = descriptor_adopt(&wake_reader, pair[0]);
    bool has_writer = descriptor_adopt(&wake_writer, pair[1]);
    const char *problem =
        has_reader && has_writer
            ? rendezvous_open()
            : "it could not open a socket; it may have run out of file descriptors";
    if (problem) close_descriptors();
    fork_unlock();
    return problem;
}

static bool watch_forks(void) {
    static bool is_watching;
    if (!is_watching)
        is_watching = pthread_atfork(prepare_for_fork, fork_unlock, become_inert_child) == 0;
    return is_watching;
}

static const char *start(void) {
    if (!is_initialized) {
        clock_calibrate();
        if (!collector_init() || !watch_forks() || !fork_safe_atexit(flush_at_exit))
            return "it has no memory to spare";
        RELEASE(is_initialized, true);
    }
    return open_descriptors();
}

bool server_await_tables(void) {
    uint64_t deadline = clock_monotonic() + EXIT_PATIENCE;
    while (!ACQUIRE(is_initialized) && ACQUIRE(is_serving) && clock_monotonic() < deadline)
        clock_sleep(MILLISECOND);
    return ACQUIRE(is_initialized);
}

static void accept_subscriber(void) {
    struct descriptor connection = {0};
    fork_lock();
    bool is_added = rendezvous_accept(&connection) && subscriber_add(connection);
    if (!is_added) descriptor_close(&connection);
    fork_unlock();
    // With no descriptor to spare the caller stays in the queue, and we would spin.
    if (!is_added) clock_sleep(REFUSAL_PAUSE);
}

static void remove_lapsed_subscribers(void) {
    bool has_removed = false;
    EACH_SUBSCRIBER (subscriber) {
        if (!subscriber->is_broken && clock_monotonic() < subscriber->expiry) continue;
        requests_note_leaving(subscriber);
        subscriber_remove(subscriber);
        has_removed = true;
    }
    if (has_removed) stream_follow_leases();
}

// Returns whether a viewer is waiting to connect.
static bool await_work(void) {
    struct pollfd watched[2 + MAX_SUBSCRIBERS] = {{rendezvous_listener()->number, POLLIN, 0},
                                                  {wake_reader.number, POLLIN, 0}};
    nfds_t count = 2;
    uint64_t deadline = stream_next_tick();
    if (hooks_next_change() < deadline) deadline = hooks_next_change();
    EACH_SUBSCRIBER (subscriber) {
        short events = subscriber->outbox.length ? POLLIN | POLLOUT : POLLIN;
        watched[count++] = (struct pollfd){subscriber->connection.number, events, 0};
        if (subscriber->expiry < deadline) deadline = subscriber->expiry;
    }
    uint64_t milliseconds = clock_between(clock_monotonic(), deadline) / MILLISECOND + 1;
    return poll(watched, count, deadline == NEVER ? -1 : (int)milliseconds) > 0 &&
           watched[0].revents;
}

// If the target was stopped, its viewers had nothing to read, and so no reason to renew.
static void excuse_own_delay(void) {
    uint64_t now = clock_monotonic();
    if (clock_between(stream_next_tick(), now) < SECOND) return;
    EACH_SUBSCRIBER (subscriber) subscriber->expiry = now + subscriber->lease_length;
}

static void flush_if_exiting(void) {
    static bool has_ticked;
    if (ACQUIRE(exit_stage) != FLUSH_WANTED) return;
    if (!has_ticked) stream_tick(true);
    has_ticked = true;
    EACH_SUBSCRIBER (subscriber) {
        // It will have no chance to ask.
        while (capture_is_owned_by(subscriber)) capture_write_next(&subscriber->outbox);
        if (subscriber->outbox.length) return;
    }
    RELEASE(exit_stage, FLUSHED);
}

static void serve(void) {
    for (;;) {
        bool has_caller = await_work();
        if (!rendezvous_is_intact() || !descriptor_is_ours(&wake_reader)) return;
        char wake_up;
        recv(wake_reader.number, &wake_up, 1, 0);
        EACH_SUBSCRIBER (subscriber) {
            subscriber_receive(subscriber, request_handle);
            subscriber_send(subscriber);
        }
        excuse_own_delay();
        remove_lapsed_subscribers();
        requests_tend_guest();
        if (has_caller) accept_subscriber();
        if (clock_monotonic() >= stream_next_tick()) stream_tick(false);
        if (clock_monotonic() >= hooks_next_change()) hooks_follow_schedule();
        flush_if_exiting();
    }
}

static void stop(void) {
    EACH_SUBSCRIBER (subscriber) subscriber->is_broken = true;
    remove_lapsed_subscribers();
    requests_tend_guest();
    fork_lock();
    close_descriptors();
    fork_unlock();
}

static void *serve_until_stopped(void *unused) {
    prctl(PR_SET_NAME, "liveprof");
    serve();
    stop();
    RELEASE(is_serving, false);
    return unused;
}

// The target's signals are not for our threads. This leaves open only the one that glibc sends each
// thread for setgid(). An injected thread inherits that one blocked too, and setgid() would hang.
static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

const char *liveprof_serve(void) {
    block_signals();
    if (!REPLACE(is_serving, false, true)) return NULL;
    const char *problem = start();
    if (problem) RELEASE(is_serving, false);
    else serve_until_stopped(NULL);
    return problem;
}

const char *liveprof_start(void) {
    if (!REPLACE(is_serving, false, true)) return NULL;
    const char *problem = start();
    if (!problem) {
        pthread_t thread;
        sigset_t callers_mask = block_signals();
        if (pthread_create(&thread, NULL, serve_until_stopped, NULL) == 0) pthread_detach(thread);
        else problem = "it may not start another thread";
        pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
        if (problem) stop();
    }
    if (problem) RELEASE(is_serving, false);
    return problem;
}
