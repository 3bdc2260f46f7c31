#include "requests.h"

#include "capture.h"
#include "clock.h"
#include "cuda_thread.h"
#include "libraries.h"
#include "python_guest.h"
#include "rendezvous.h"
#include "server.h"
#include "stream.h"

#define MAX_READ (1u << 20)

// Each subscriber leaves at most one, and no new one can be left while any is waiting.
static struct packer undoings[MAX_SUBSCRIBERS];
static size_t undoing_count;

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
    size_t frame = begin_reply(&subscriber->outbox, id, error);
    pack_nil(&subscriber->outbox);
    pack_frame_end(&subscriber->outbox, frame);
}

static void handle_hello(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    uint64_t version = unpack_uint(unpack_key(request, "version"), UINT32_MAX);
    uint64_t lease_length = unpack_uint(unpack_key(request, "lease"), MAX_LEASE);
    if (subscriber->is_broken) return;
    if (version != PROTOCOL_VERSION) {
        reply_without_value(subscriber, id, "the shim speaks another version of the protocol");
        return;
    }
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    pack_map(&subscriber->outbox, 1);
    pack_string(&subscriber->outbox, "time");
    pack_uint(&subscriber->outbox, clock_monotonic());
    pack_frame_end(&subscriber->outbox, frame);

    subscriber->has_said_hello = true;
    subscriber->lease_length = lease_length;
    stream_follow_leases();
    if (!subscriber->is_in_step) stream_tick(false);
}

static void pack_problem(struct packer *out, const char *part, const char *problem) {
    pack_string(out, part);
    pack_string(out, problem);
}

static void handle_lease(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    static struct plan plan;
    struct cursor packed_plan = unpack_key(request, "plan");
    plan_read(packed_plan, &plan);
    if (!subscriber->is_broken) plan_load_modules(packed_plan);
    if (subscriber->is_broken) return;

    struct plan_problems problems;
    subscriber->lease = hooks_prepare(&plan, &problems);
    if (subscriber->is_broken) return;
    struct plan_problems late = stream_follow_leases();
    // So that kernels are timed from the reply on.
    if (subscriber->lease.watches_cuda) cuda_flush(false);
    if (subscriber->lease.times_ops) server_exit_before_engine();

    struct packer *out = &subscriber->outbox;
    size_t frame = begin_reply(out, id, NULL);
    pack_map(out, 5);
    pack_problem(out, "callbacks", problems.callbacks);
    pack_problem(out, "allocator", problems.allocator ?: late.allocator);
    pack_problem(out, "functions", problems.functions ?: late.functions);
    pack_problem(out, "tensors", problems.tensors);
    pack_problem(out, "frames", problems.frames);
    pack_frame_end(out, frame);
}

static void handle_evaluate(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    char library[MAX_SYMBOL];
    unpack_string(unpack_key(request, "library"), library, sizeof library);
    struct text expression = unpack_text(unpack_key(request, "expression"));
    struct cursor undo = unpack_key(request, "undo");
    struct text undoing = is_present(undo) ? unpack_text(undo) : (struct text){"", 0};
    if (subscriber->is_broken) return;

    bool is_busy = guest_is_busy() || undoing_count;
    // A search takes seconds and can start over. What is being asked now has somebody waiting.
    if (is_busy && is_present(unpack_key(request, "urgent"))) guest_cancel();
    const char *problem = is_busy ? "busy" : guest_start(library, expression, server_wake);
    if (problem) {
        reply_without_value(subscriber, id, problem);
    } else {
        subscriber->awaits_guest = true;
        subscriber->guest_request = id;
        if (undoing.length) packer_free(&subscriber->undo);
        packer_append(&subscriber->undo, undoing.bytes, undoing.length);
    }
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
        sites_hide(address, size, copy);
    }
    pack_frame_end(&subscriber->outbox, frame);
    library_close(&library);
}

static void handle_capture(struct subscriber *subscriber, uint64_t id, struct cursor request) {
    uint64_t span = unpack_uint(unpack_key(request, "span"), MAX_CAPTURE_SPAN);
    if (subscriber->is_broken) return;
    reply_without_value(subscriber, id, capture_start(subscriber, span) ? NULL : "busy");
    hooks_follow_schedule();
}

static void handle_captured(struct subscriber *subscriber, uint64_t id) {
    if (!capture_is_owned_by(subscriber)) {
        reply_without_value(subscriber, id, "there is no capture");
        return;
    }
    bool has_more = capture_write_next(&subscriber->outbox);
    size_t frame = begin_reply(&subscriber->outbox, id, NULL);
    pack_bool(&subscriber->outbox, has_more);
    pack_frame_end(&subscriber->outbox, frame);
}

static void reply_with_guest_result(struct subscriber *subscriber, const struct packer *result) {
    subscriber->awaits_guest = false;
    if (result->failed) {
        reply_without_value(subscriber, subscriber->guest_request, "Python could not evaluate it");
        return;
    }
    size_t frame = begin_reply(&subscriber->outbox, subscriber->guest_request, NULL);
    pack_text(&subscriber->outbox, (struct text){(const char *)result->bytes, result->length});
    pack_frame_end(&subscriber->outbox, frame);
}

void requests_note_leaving(struct subscriber *subscriber) {
    capture_drop(subscriber);
    if (subscriber->awaits_guest) guest_cancel();
    if (subscriber->undo.length) undoings[undoing_count++] = subscriber->undo;
}

void requests_tend_guest(void) {
    struct packer result;
    if (guest_finish(&result)) {
        EACH_SUBSCRIBER (subscriber) {
            if (subscriber->awaits_guest) reply_with_guest_result(subscriber, &result);
        }
        packer_free(&result);
    }
    while (undoing_count && !guest_is_busy()) {
        struct packer *undo = &undoings[--undoing_count];
        guest_start("", (struct text){(const char *)undo->bytes, undo->length}, server_wake);
        packer_free(undo);
    }
}

void requests_forget_after_fork(void) {
    undoing_count = 0;
    capture_forget_after_fork();
    guest_forget_after_fork();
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
    } else if (text_equals(name, "evaluate")) {
        handle_evaluate(subscriber, id, request);
    } else if (text_equals(name, "read")) {
        handle_read(subscriber, id, request);
    } else if (text_equals(name, "capture")) {
        handle_capture(subscriber, id, request);
    } else if (text_equals(name, "captured")) {
        handle_captured(subscriber, id);
    } else if (text_equals(name, "flush")) {
        stream_tick(true);
        reply_without_value(subscriber, id, NULL);
    } else if (text_equals(name, "keyframe")) {
        subscriber->next_keyframe = 0;
        stream_tick(false);
        reply_without_value(subscriber, id, NULL);
    } else {
        reply_without_value(subscriber, id, "unknown request");
    }
}
