#include "server/requests.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "engines/function_slots.h"
#include "gpu/cuda/cuda_thread.h"
#include "patch/libraries.h"
#include "python/instrument.h"
#include "record/capture.h"
#include "record/modules.h"
#include "server/log_stream.h"
#include "server/stream.h"
#include "server/wakeup.h"
#include "wire/log.h"

#define MAX_READ (1u << 20)
_Static_assert(MAX_SUBSCRIBERS <= MAX_OWNERS, "each subscriber can own timed functions");

// The caller packs one value, then ends the frame.
static size_t begin_reply(struct packer *out, uint64_t id, const char *error) {
    size_t frame = pack_frame_begin(out);
    pack_map(out, 3);
    pack_string(out, "reply");
    pack_uint(out, id);
    pack_string(out, "error");
    pack_string(out, error);
    pack_string(out, "value");
    return frame;
}

static void reply_without_value(struct subscriber *subscriber, uint64_t id, const char *error) {
    if (error) log_message("viewer %u is refused: %s", subscriber_index(subscriber), error);
    size_t frame = begin_reply(&subscriber->outbox, id, error);
    pack_nil(&subscriber->outbox);
    pack_frame_end(&subscriber->outbox, frame);
}

static void handle_hello(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    uint64_t lease_length = unpack_uint(unpack_key(request, "lease"), MAX_LEASE);
    subscriber->wants_log = unpack_bool(unpack_key(request, "log"));
    if (subscriber->is_broken) return;
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    pack_map(&subscriber->outbox, 1);
    pack_string(&subscriber->outbox, "time");
    pack_uint(&subscriber->outbox, clock_monotonic());
    pack_frame_end(&subscriber->outbox, frame);

    log_message("viewer %u has connected", subscriber_index(subscriber));
    subscriber->has_said_hello = true;
    log_stream_begin(subscriber);
    subscriber->lease_length = lease_length;
    stream_follow_leases();
    if (!subscriber->is_in_sync) stream_tick(false);
}

static void pack_problem(struct packer *out, const char *part, const char *problem) {
    if (problem) log_message("%s cannot be hooked: %s", part, problem);
    pack_string(out, part);
    pack_string(out, problem);
}

static void handle_lease(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    static struct plan plan;
    struct cursor packed_plan = unpack_key(request, "plan");
    plan_read(packed_plan, &plan);
    if (!subscriber->is_broken) modules_load(packed_plan);
    if (subscriber->is_broken) return;

    struct plan_problems problems;
    struct hook_set hooks = hooks_prepare(&plan, &problems);
    if (subscriber->is_broken) return;
    struct plan_problems late = stream_change_lease(subscriber, hooks);
    // Wait for the CUDA thread, so that kernels are timed from the reply on.
    if (subscriber->hooks.watches_cuda) cuda_flush(false);

    struct packer *out = &subscriber->outbox;
    size_t frame = begin_reply(out, id, NULL);
    pack_map(out, 6);
    pack_problem(out, "callbacks", problems.callbacks);
    pack_problem(out, "allocator", problems.allocator ?: late.allocator);
    pack_problem(out, "functions", problems.functions ?: late.functions);
    pack_problem(out, "tensors", problems.tensors);
    pack_problem(out, "gate", subscriber->hooks.times_ops ? late.gate : NULL);
    pack_problem(out, "lines", problems.lines);
    pack_frame_end(out, frame);
}

static void handle_instrument(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    const char *problem = instrument_ask(subscriber_index(subscriber), request, wakeup_send);
    if (problem) reply_without_value(subscriber, id, problem);
    subscriber->instrument_request = id;
}

// The kernel checks the permission for a process's memory only when it is opened, and a process may
// always open its own.
static void handle_memory(struct subscriber *subscriber, uint64_t id) {
    fork_lock();
    descriptor_close(&subscriber->passed_descriptor);
    bool is_open = descriptor_adopt(&subscriber->passed_descriptor,
                                    open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
    fork_unlock();
    reply_without_value(subscriber, id, is_open ? NULL : "it cannot open its own memory");
}

static void handle_counters(struct subscriber *subscriber, uint64_t id) {
    const struct descriptor *file = counter_file_descriptor();
    fork_lock();
    descriptor_close(&subscriber->passed_descriptor);
    bool is_open = descriptor_is_ours(file) &&
                   descriptor_adopt(&subscriber->passed_descriptor,
                                    fcntl(file->number, F_DUPFD_CLOEXEC, file->number));
    fork_unlock();
    reply_without_value(subscriber, id, is_open ? NULL : "it cannot have a file in memory");
}

static void handle_forks(struct subscriber *subscriber, uint64_t id) {
    if (!subscriber_open_fork_channel(subscriber)) {
        reply_without_value(subscriber, id, "it cannot open a socket");
        return;
    }
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    pack_uint(&subscriber->outbox, subscriber->fork_channel.inode);
    pack_frame_end(&subscriber->outbox, frame);
}

static void handle_models(struct subscriber *subscriber, uint64_t id) {
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    modules_pack_unnamed(&subscriber->outbox);
    pack_frame_end(&subscriber->outbox, frame);
}

static void handle_read(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    uintptr_t start = unpack_uint(unpack_key(request, "library"), INT64_MAX);
    uintptr_t address = unpack_uint(unpack_key(request, "address"), INT64_MAX);
    size_t size = unpack_uint(unpack_key(request, "size"), MAX_READ);
    struct library library;
    if (subscriber->is_broken) return;
    if (!library_open(&library, start)) {
        reply_without_value(subscriber, id, "no library is loaded there");
        return;
    }
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    uint8_t *copy = pack_zeroed_bytes(&subscriber->outbox, size);
    if (copy) {
        library_read(&library, address, size, copy);
        function_slots_hide(address, size, copy);
    }
    pack_frame_end(&subscriber->outbox, frame);
    library_close(&library);
}

static void handle_capture(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    uint64_t duration = unpack_uint(unpack_key(request, "duration"), MAX_CAPTURE_DURATION);
    if (subscriber->is_broken) return;
    reply_without_value(subscriber, id,
                        capture_start(subscriber, duration) ? NULL : "another viewer is capturing");
    hooks_follow_budget();
}

static void handle_captured(struct subscriber *subscriber, uint64_t id) {
    if (!capture_is_owned_by(subscriber)) {
        reply_without_value(subscriber, id, "there is no capture");
        return;
    }
    // Kernels are reported late, and the capture stops with its first frame.
    if (subscriber->hooks.times_kernels && !capture_has_stopped()) cuda_flush(false);
    bool has_more = capture_write_next(&subscriber->outbox);
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    pack_bool(&subscriber->outbox, has_more);
    pack_frame_end(&subscriber->outbox, frame);
}

void requests_note_leaving(struct subscriber *subscriber) {
    capture_drop(subscriber);
    instrument_withdraw(1u << subscriber_index(subscriber));
}

void requests_pass_on_answers(struct subscriber *subscriber) {
    struct packer answers;
    if (!instrument_take_answers(subscriber_index(subscriber), &answers)) return;
    uint64_t id = subscriber->instrument_request;
    if (answers.failed) {
        reply_without_value(subscriber, id, "its Python is exiting, or could not read the request");
    } else {
        size_t frame = begin_reply(&subscriber->outbox, id, NULL);
        packer_append(&subscriber->outbox, answers.bytes, answers.length);
        pack_frame_end(&subscriber->outbox, frame);
    }
    packer_free(&answers);
}

void request_handle(struct subscriber *subscriber, struct cursor request) {
    struct text name = unpack_text(unpack_key(request, "request"));
    uint64_t id = unpack_uint(unpack_key(request, "id"), UINT64_MAX);
    if (text_equals(name, "hello") == subscriber->has_said_hello) subscriber->is_broken = true;
    if (subscriber->is_broken || text_equals(name, "renew")) return;

    if (text_equals(name, "hello")) {
        handle_hello(subscriber, id, request);
    } else if (text_equals(name, "lease")) {
        handle_lease(subscriber, id, request);
    } else if (text_equals(name, "instrument")) {
        handle_instrument(subscriber, id, request);
    } else if (text_equals(name, "memory")) {
        handle_memory(subscriber, id);
    } else if (text_equals(name, "counters")) {
        handle_counters(subscriber, id);
    } else if (text_equals(name, "forks")) {
        handle_forks(subscriber, id);
    } else if (text_equals(name, "models")) {
        handle_models(subscriber, id);
    } else if (text_equals(name, "read")) {
        handle_read(subscriber, id, request);
    } else if (text_equals(name, "capture")) {
        handle_capture(subscriber, id, request);
    } else if (text_equals(name, "captured")) {
        handle_captured(subscriber, id);
    } else if (text_equals(name, "flush")) {
        stream_tick(true);
        reply_without_value(subscriber, id, NULL);
    } else {
        subscriber->is_broken = true;
    }
}
