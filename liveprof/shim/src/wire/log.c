#include "wire/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

#define MESSAGES_KEPT 64
#define MAX_MESSAGE 184

static struct message {
    uint64_t time;
    char text[MAX_MESSAGE];
} messages[MESSAGES_KEPT];
static uint64_t message_count;

void log_message(const char *format, ...) {
    struct message *message = &messages[message_count++ % MESSAGES_KEPT];
    message->time = clock_monotonic();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text, sizeof message->text, format, arguments);
    va_end(arguments);
}

void log_write(struct packer *out, uint64_t *sent) {
    if (message_count - *sent > MESSAGES_KEPT) *sent = message_count - MESSAGES_KEPT;
    for (; *sent < message_count; ++*sent) {
        const struct message *message = &messages[*sent % MESSAGES_KEPT];
        size_t frame = pack_frame_begin(out);
        pack_map(out, 2);
        pack_string(out, "log");
        pack_string(out, message->text);
        pack_string(out, "age");
        pack_uint(out, clock_between(message->time, clock_monotonic()));
        pack_frame_end(out, frame);
    }
}
