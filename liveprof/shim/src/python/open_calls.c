#include "python/open_calls.h"

#include "base/clock.h"
#include "base/pages.h"
#include "record/spans.h"
#include "record/threads.h"

#define BUCKET_BITS 13
#define BUCKET_CALLS 8

static struct entry {
    const void *key;
    struct open_call call;
} (*buckets)[BUCKET_CALLS];

// Returns NULL if there is no memory.
static struct entry *bucket_of(const void *key) {
    void *table = pages_reserve_once((void **)&buckets, sizeof *buckets << BUCKET_BITS);
    return table ? buckets[fib_hash((uintptr_t)key) >> (64 - BUCKET_BITS)] : NULL;
}

static struct entry *entry_of(const void *key) {
    struct entry *bucket = key ? bucket_of(key) : NULL;
    for (struct entry *entry = bucket; bucket && entry < bucket + BUCKET_CALLS; entry++)
        if (LOAD(entry->key) == key) return entry;
    return NULL;
}

// An abandoned generator never ends, so a full bucket gives up its oldest call. Free entries have a
// start of 0, so they are chosen first.
static struct entry *oldest_in(struct entry *bucket) {
    struct entry *oldest = bucket;
    for (struct entry *entry = bucket; entry < bucket + BUCKET_CALLS; entry++)
        if (LOAD(entry->call.start) < LOAD(oldest->call.start)) oldest = entry;
    return oldest;
}

bool open_call_put(const void *key, struct open_call call) {
    struct entry *bucket = bucket_of(key);
    if (!bucket) return false;
    struct entry *entry = entry_of(key) ?: oldest_in(bucket);
    const void *evicted = EXCHANGE(entry->key, key);
    if (evicted && evicted != key) count_drop();
    entry->call = call;
    return true;
}

bool open_call_take(const void *key, struct open_call *call) {
    struct entry *entry = entry_of(key);
    if (!entry) return false;
    *call = entry->call;
    STORE(entry->call.start, 0);
    RELEASE(entry->key, NULL);
    return call->start;
}

void open_call_suspend(const void *key) {
    struct entry *entry = entry_of(key);
    if (entry && !entry->call.suspended_at) entry->call.suspended_at = clock_fast();
}

static void end_suspension(struct open_call *call) {
    if (call->suspended_at) call->awaiting += clock_between(call->suspended_at, clock_fast());
    call->suspended_at = 0;
}

void open_call_resume(const void *key) {
    struct entry *entry = entry_of(key);
    if (entry) end_suspension(&entry->call);
}

void open_call_count(struct open_call call) {
    end_suspension(&call);
    uint64_t duration = clock_between(call.start, clock_fast());
    span_add_call(call.span, duration, call.is_nested,
                  (struct outcome){call.has_raised, call.awaiting});
}
