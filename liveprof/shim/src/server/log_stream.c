#include "server/log_stream.h"

#include "base/clock.h"
#include "sim/simulation.h"

// This fits into the log, so that by default nothing is lost however slow the viewer is.
#define KEPT_BY_DEFAULT 1000000
// Each of the simulator's threads may add one more record after it has seen that there is room.
#define ROOM_FOR_THREADS 4096

void log_stream_begin(struct subscriber *subscriber) {
    uint64_t length = request_log_length();
    subscriber->log = (struct log_reader){.start = length, .next = length};
}

static uint64_t end_for(const struct subscriber *subscriber) {
    if (!subscriber->has_said_hello || subscriber_is_idle(subscriber)) return 0;
    return subscriber->hooks.is_exact ? NEVER : subscriber->log.start + KEPT_BY_DEFAULT;
}

bool log_stream_send(bool takes_few) {
    uint64_t wanted = 0, allowed = NEVER;
    bool wants_more = false;
    EACH_SUBSCRIBER (subscriber) {
        struct log_reader *reader = &subscriber->log;
        if (!(reader->end = end_for(subscriber))) log_stream_begin(subscriber);
        while (subscriber->outbox.length < LOG_BACKLOG &&
               request_log_write(reader, &subscriber->outbox, takes_few))
            subscriber_send(subscriber);
        wants_more |= reader->next < reader->end;
        if (reader->end > wanted) wanted = reader->end;
        uint64_t room = reader->next + LOG_CAPACITY - ROOM_FOR_THREADS;
        if (subscriber->hooks.is_lossless && room < allowed) allowed = room;
    }
    request_log_set_limits(wanted, allowed);
    return wants_more && simulation_is_open();
}
