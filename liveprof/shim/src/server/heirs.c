#include "server/heirs.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "base/seccomp.h"
#include "python/instrument.h"
#include "server/server.h"
#include "server/stream.h"

#define TAKING_UP_TIMEOUT (50 * MILLISECOND)
#define RETRY_PAUSE (50 * MICROSECOND)

// These have the subscribers' indexes, by which timed functions know their owners.
static struct inherited_lease {
    struct descriptor channel;
    struct descriptor viewers_end;  // Of the new connection, until that has been sent.
    struct hook_set hooks;
    uint64_t length;
} leases[MAX_SUBSCRIBERS];

static enum { NO_HEIR, WAITING, TAKING_UP } state;
static pthread_t taker;
static struct seccomp_watch sandbox;

// The caller holds the fork lock.
static void close_descriptors(void) {
    for (struct inherited_lease *lease = leases; lease < leases + MAX_SUBSCRIBERS; lease++) {
        descriptor_close(&lease->channel);
        descriptor_close(&lease->viewers_end);
    }
    seccomp_watch_stop(&sandbox);
}

bool heirs_note_after_fork(void) {
    // A child that has done no work yet passes on what it has inherited itself.
    if (state != WAITING) {
        close_descriptors();
        state = NO_HEIR;
    }
    EACH_SUBSCRIBER (subscriber) {
        struct descriptor channel = subscriber->fork_channel;
        if (hook_set_is_empty(subscriber->hooks)) descriptor_close(&channel);
        if (!channel.number) continue;
        struct inherited_lease *lease = &leases[subscriber_index(subscriber)];
        *lease = (struct inherited_lease){
            .channel = channel, .hooks = subscriber->hooks, .length = subscriber->lease_length};
        // CUDA does not work in the child of a process that has used it.
        lease->hooks.watches_cuda = lease->hooks.times_kernels = false;
        state = WAITING;
    }
    if (state == WAITING) seccomp_watch_start(&sandbox);
    threads_on_uncounted_work(state == WAITING ? heirs_take_up : NULL);
    return state == WAITING;
}

static bool has_viewer(const struct inherited_lease *lease) {
    struct pollfd channel = {lease->channel.number, POLLOUT, 0};
    return descriptor_is_ours(&lease->channel) && poll(&channel, 1, 0) >= 0 &&
           !(channel.revents & (POLLHUP | POLLERR));
}

static bool has_any_viewer(void) {
    for (size_t index = 0; index < MAX_SUBSCRIBERS; index++)
        if (has_viewer(&leases[index])) return true;
    return false;
}

// Returns a bit for each lease that now has a subscriber.
static uint32_t subscribe_viewers(void) {
    uint32_t owners = 0;
    fork_lock();
    for (size_t index = 0; index < MAX_SUBSCRIBERS; index++) {
        struct inherited_lease *lease = &leases[index];
        struct descriptor connection = {0};
        if (!has_viewer(lease) ||
            !descriptor_open_pair(SOCK_STREAM, &connection, &lease->viewers_end))
            continue;
        subscribers[index] = (struct subscriber){.connection = connection,
                                                 .has_said_hello = true,
                                                 .has_leased = true,
                                                 .lease_length = lease->length,
                                                 .expiry = clock_monotonic() + lease->length,
                                                 .hooks = lease->hooks,
                                                 .fork_channel = lease->channel};
        lease->channel.number = 0;
        owners |= 1u << index;
    }
    fork_unlock();
    return owners;
}

static uint32_t start_server(void) {
    uint32_t owners = subscribe_viewers();
    stream_follow_leases();
    EACH_SUBSCRIBER (subscriber) {
        struct descriptor *end = &leases[subscriber_index(subscriber)].viewers_end;
        struct descriptor passed[] = {*end, *counter_file_descriptor()};
        // If this fails, the server finds the connection closed, and ends the lease.
        descriptor_send(&subscriber->fork_channel, "", 1, passed, LENGTH(passed));
        fork_lock();
        descriptor_close(end);
        fork_unlock();
    }
    server_expect_no_viewer();
    return server_start_thread() ? owners : 0;
}

static void drop_leases(uint32_t kept_owners) {
    fork_lock();
    close_descriptors();
    fork_unlock();
    instrument_withdraw(~kept_owners);
}

static void take_up(void) {
    // A new filter may kill the child for any system call that a server makes. So it makes no more,
    // and its hooks stay as they are and do nothing. The viewer sees the filter from outside.
    if (!seccomp_is_unchanged(&sandbox)) return;
    if (has_any_viewer() && descriptors_have_room() && pages_have_room() && server_claim()) {
        if (server_open()) return drop_leases(start_server());
        server_release();
    }
    hooks_remove_inherited();
    drop_leases(0);
}

static void finish(void) {
    threads_on_uncounted_work(NULL);
    RELEASE(state, NO_HEIR);
}

// The child's other threads would otherwise run their first ops uncounted.
static void await_taker(void) {
    if (pthread_equal(LOAD(taker), pthread_self())) return;
    uint64_t deadline = clock_monotonic() + TAKING_UP_TIMEOUT;
    while (ACQUIRE(state) == TAKING_UP && !threads_epoch() && clock_monotonic() < deadline)
        clock_sleep(RETRY_PAUSE);
    if (!threads_epoch()) threads_on_uncounted_work(NULL);
}

void heirs_take_up(void) {
    int saved_errno = errno;
    if (CAS(state, WAITING, TAKING_UP)) {
        STORE(taker, pthread_self());
        take_up();
        finish();
    } else {
        await_taker();
    }
    errno = saved_errno;
}

void heirs_renounce(void) {
    if (!CAS(state, WAITING, TAKING_UP)) return;
    hooks_remove_inherited();
    drop_leases(0);
    finish();
}
