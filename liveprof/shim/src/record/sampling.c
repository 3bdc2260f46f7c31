#include "record/sampling.h"

#define LONGEST_CREDIT (2 * SECOND)  // A quota that is not used saves up no more than this.
#define HIGHEST_CHARGE (2 * SECOND)
// Long calls make up most of the time, so more of them are traced. One this long pays half.
#define LONG_CALL (50 * MICROSECOND)
#define FORGETTING 64

HOT_DATA struct sampling sampling;
uint64_t trace_quotas[MAX_OPS];
uint64_t detail_quotas[DETAIL_QUOTAS];
static uint64_t longest_lately[DETAIL_QUOTAS];

// Threads that race here lose a charge, which only makes them draw a little more.
static void charge(uint64_t *quota, uint64_t debt, uint64_t now) {
    uint64_t due = LOAD(*quota);
    if (due + LONGEST_CREDIT < now) due = now - LONGEST_CREDIT;
    STORE(*quota, due + (debt < HIGHEST_CHARGE ? debt : HIGHEST_CHARGE));
}

void sampling_charge_trace(uint16_t op, uint64_t cost, uint64_t now, uint64_t duration) {
    uint64_t debt = cost * LOAD(sampling.trace_price) / (1 + duration / LONG_CALL);
    charge(&trace_quotas[op], debt, now);
}

// The short calls inside a long one are read with it, so they get its discount.
void sampling_charge_details(uint16_t quota, uint64_t cost, uint64_t now, uint64_t duration) {
    uint64_t longest = LOAD(longest_lately[quota]);
    longest = duration > longest ? duration : longest - longest / FORGETTING;
    STORE(longest_lately[quota], longest);
    uint64_t debt = cost * LOAD(sampling.detail_price) / (1 + longest / LONG_CALL);
    charge(&detail_quotas[quota], debt, now);
}

void sampling_forgive(uint16_t op, uint64_t now) {
    if (LOAD(trace_quotas[op]) > now) STORE(trace_quotas[op], now);
}

void sampling_forgive_all(uint32_t op_count) {
    for (uint32_t op = 0; op <= op_count && op < MAX_OPS; op++) STORE(trace_quotas[op], 0);
    for (size_t i = 0; i < DETAIL_QUOTAS; i++)
        if (LOAD(detail_quotas[i])) STORE(detail_quotas[i], 0);
}
