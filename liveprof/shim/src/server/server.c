#include "server/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "base/own_thread.h"
#include "base/pages.h"
#include "gpu/cuda/cuda_thread.h"
#include "python/instrument.h"
#include "record/capture.h"
#include "server/collector.h"
#include "server/forks.h"
#include "server/launcher.h"
#include "server/rendezvous.h"
#include "server/requests.h"
#include "server/stream.h"
#include "sim/simulation.h"
#include "wire/log.h"

#define EXIT_TIMEOUT (200 * MILLISECOND)
#define REFUSAL_PAUSE (10 * MILLISECOND)
#define FIRST_VIEWER_TIMEOUT (5 * SECOND)
#define PAUSE_TIMEOUT (100 * MILLISECOND)
#define LONGEST_SLEEP TICK_INTERVAL  // So that we notice when the program's last thread has ended.

enum exit_stage { NOT_EXITING, FLUSH_WANTED, FLUSHED };
enum pause_state { NOT_PAUSED, PAUSE_REQUESTED, PAUSED };

struct liveprof_status liveprof_status;

static bool is_serving, is_initialized;
static bool is_resident;        // It stays when no viewer is left,
static uint64_t awaited_until;  // or else only until the first has come, or this time.
static enum exit_stage exit_stage;
static enum pause_state pause_state;
static long own_tid;
// A socket pair, since every eventfd has the same inode and could not be told from the target's.
static struct descriptor wake_reader, wake_writer;

void server_wake(void) {
    fork_lock();
    if (descriptor_is_ours(&wake_writer)) send(wake_writer.number, "", 1, MSG_NOSIGNAL);
    fork_unlock();
}

static void flush_at_exit(void) {
    hooks_freeze();
    if (!ACQUIRE(is_serving) || !CAS(exit_stage, NOT_EXITING, FLUSH_WANTED)) return;
    server_wake();
    // A simulator's last tick is large, and can be all of its run.
    uint64_t deadline = clock_monotonic() + EXIT_TIMEOUT * (simulation_is_open() ? 10 : 1);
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

void server_forget_after_fork(void) {
    is_serving = is_resident = false;
    exit_stage = NOT_EXITING;
    pause_state = NOT_PAUSED;
    close_descriptors();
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

static const char *start(void) {
    launcher_stop_following();
    if (!descriptors_have_room()) return "it is close to its limit on file descriptors";
    if (!is_initialized) {
        if (!pages_have_room()) return "its limit on memory leaves too little room";
        clock_calibrate();
        if (!collector_init() || !forks_watch() || !fork_safe_atexit(flush_at_exit))
            return "it has no memory to spare";
        RELEASE(is_initialized, true);
    }
    awaited_until = clock_monotonic() + FIRST_VIEWER_TIMEOUT;
    return open_descriptors();
}

bool server_await_tables(void) {
    uint64_t deadline = clock_monotonic() + EXIT_TIMEOUT;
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
        log_message("viewer %u %s", subscriber_index(subscriber),
                    subscriber->is_broken ? "has gone" : "has let its lease lapse");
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
                                                  {wake_reader.number, POLLIN, 0}};
    nfds_t count = 2;
    uint64_t deadline = clock_monotonic() + LONGEST_SLEEP;
    if (stream_next_tick() < deadline) deadline = stream_next_tick();
    if (hooks_next_change() < deadline) deadline = hooks_next_change();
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
    }
    has_ticked = true;
    EACH_SUBSCRIBER (subscriber) {
        // It will have no chance to ask.
        while (capture_is_owned_by(subscriber)) capture_write_next(&subscriber->outbox);
        if (subscriber->outbox.length) return;
    }
    RELEASE(exit_stage, FLUSHED);
}

static bool is_wanted(void) {
    if (own_threads_are_alone(1 + cuda_has_thread() + instrument_has_thread())) return false;
    EACH_SUBSCRIBER (subscriber) return true;
    return LOAD(is_resident) || clock_monotonic() < awaited_until;
}

// Returns true if it has only stepped aside.
static bool serve(void) {
    for (;;) {
        bool has_caller = await_work();
        if (!rendezvous_is_intact() || !descriptor_is_ours(&wake_reader)) {
            log_message("the program has closed our descriptors");
            return false;
        }
        char wake_up;
        recv(wake_reader.number, &wake_up, 1, 0);
        if (CAS(pause_state, PAUSE_REQUESTED, PAUSED)) return true;
        EACH_SUBSCRIBER (subscriber) {
            subscriber_receive(subscriber, request_handle);
            requests_pass_on_answers(subscriber);
            if (subscriber->wants_log) log_write(&subscriber->outbox, &subscriber->messages_sent);
            subscriber_send(subscriber);
        }
        extend_leases_after_stall();
        remove_lapsed_subscribers();
        if (has_caller) accept_subscriber();
        if (clock_monotonic() >= stream_next_tick()) stream_tick(false);
        if (clock_monotonic() >= hooks_next_change()) hooks_follow_schedule();
        flush_if_exiting();
        if (!is_wanted()) return false;
    }
}

static void stop(void) {
    stream_tick(true);
    EACH_SUBSCRIBER (subscriber) subscriber->is_broken = true;
    remove_lapsed_subscribers();
    // In one step, so that whoever finds no socket can start another thread.
    fork_lock();
    close_descriptors();
    STORE(is_resident, false);
    RELEASE(is_serving, false);
    fork_unlock();
}

static void *serve_until_stopped(void *unused) {
    prctl(PR_SET_NAME, "liveprof");
    STORE(own_tid, syscall(SYS_gettid));
    if (!serve()) stop();
    return unused;
}

// False if another thread is serving.
static bool claim(void) {
    fork_lock();
    bool is_first = !EXCHANGE(is_serving, true);
    fork_unlock();
    return is_first;
}

static const char *note_attempt(const char *problem) {
    if (problem) RELEASE(is_serving, false);
    STORE(liveprof_status.problem, problem);
    (void)__atomic_add_fetch(&liveprof_status.attempts, 1, __ATOMIC_RELEASE);
    return problem;
}

static void *serve_injected(void *unused) {
    own_thread_block_signals();
    bool is_first = claim();
    const char *problem = note_attempt(is_first ? start() : NULL);
    return is_first && !problem ? serve_until_stopped(unused) : unused;
}

void liveprof_serve(size_t stack_size) {
    STORE(own_thread_stack_size, stack_size);
    serve_injected(NULL);
}

void liveprof_resume(size_t stack_size) {
    int saved_errno = errno;
    STORE(own_thread_stack_size, stack_size);
    bool has_started = own_thread_start(serve_injected);
    errno = saved_errno;
    // As in `bootstrap.S`, this harmless call tells the injector that we are done, and how it went.
    syscall(SYS_getpid, has_started ? 0L : (long)EAGAIN, liveprof_resume);
}

const char *liveprof_start(void) {
    STORE(is_resident, true);
    if (!claim()) return NULL;
    const char *problem = note_attempt(start());
    if (problem || own_thread_start(serve_until_stopped)) return problem;
    stop();
    return "it may not start another thread";
}

bool server_pause(void) {
    if (!ACQUIRE(is_serving) || !CAS(pause_state, NOT_PAUSED, PAUSE_REQUESTED)) return false;
    server_wake();
    // The kernel counts a thread for a moment after it has ended, and until then it can be
    // signalled.
    uint64_t deadline = clock_monotonic() + PAUSE_TIMEOUT;
    while (clock_monotonic() < deadline && ACQUIRE(is_serving) &&
           (ACQUIRE(pause_state) != PAUSED || syscall(SYS_tgkill, getpid(), LOAD(own_tid), 0) == 0))
        clock_sleep(20 * MICROSECOND);
    return !CAS(pause_state, PAUSE_REQUESTED, NOT_PAUSED);
}

void server_resume(void) {
    if (CAS(pause_state, PAUSED, NOT_PAUSED) && !own_thread_start(serve_until_stopped)) stop();
}
