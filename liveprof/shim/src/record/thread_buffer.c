#include "record/thread_buffer.h"

#include "base/clock.h"
#include "base/pages.h"

#define BANK_ROWS 16384
#define BANK_CHAIN_BITS 10
#define OCTAVE_BITS 4  // Sixteen latency buckets an octave, as in `protocol/latency.py`.

struct bank *bank_create(void) {
    struct bank *bank = pages_reserve(sizeof *bank);
    if (!bank || !tally_init(&bank->tally, BANK_ROWS, BANK_CHAIN_BITS)) {
        bank_destroy(bank);
        return NULL;
    }
    bank->random_state = clock_fast();
    return bank;
}

void bank_destroy(struct bank *bank) {
    if (bank) tally_destroy(&bank->tally);
    pages_release(bank, sizeof *bank);
}

void bank_empty(struct bank *bank) {
    tally_empty(&bank->tally);
    bank->workload = (struct workload){0};
    bank->shaped.candidates = bank->shaped.next_pick = 0;
    bank->unshaped.candidates = bank->unshaped.next_pick = 0;
    for (size_t i = 0; bank->has_call_samples && i < CALL_SAMPLES; i++)
        bank->calls[i].candidates = 0;
    bank->has_call_samples = false;
}

uint32_t bank_random(struct bank *bank, uint32_t limit) {
    uint64_t bits = hash_pair(++bank->random_state, 0) >> 32;
    return (uint32_t)(bits * limit >> 32);
}

static unsigned latency_bucket(uint64_t duration) {
    if (duration < 1u << OCTAVE_BITS) return (unsigned)duration;
    unsigned shift = 63 - (unsigned)__builtin_clzll(duration) - OCTAVE_BITS;
    return (shift << OCTAVE_BITS) + (unsigned)(duration >> shift);
}

void bank_count_call(struct bank *bank, uint16_t op, uint16_t caller, uint64_t self, uint64_t total,
                     uint32_t weight) {
    uint64_t *calls = tally_values(&bank->tally, tally_key(TALLY_CALLS, op, caller));
    if (UNLIKELY(!calls)) return;
    calls[COLUMN_CALLS] += weight;
    calls[COLUMN_SELF] += self;
    calls[COLUMN_TOTAL] += total * weight;
    if (total > calls[COLUMN_LONGEST]) calls[COLUMN_LONGEST] = total;

    unsigned bucket = latency_bucket(total);
    uint64_t key = tally_key(TALLY_LATENCY, op, (uint16_t)(bucket / TALLY_COLUMNS));
    uint64_t *buckets = tally_values(&bank->tally, key);
    if (LIKELY(buckets)) buckets[bucket % TALLY_COLUMNS] += weight;
}

void bank_count_nested(struct bank *bank, uint16_t op, uint64_t time) {
    uint64_t *values = tally_values(&bank->tally, tally_key(TALLY_NESTED, op, 0));
    if (values) values[0] += time;
}

void bank_sample_call(struct bank *bank, const struct call_sample *call) {
    struct call_sample *kept = &bank->calls[call->op % CALL_SAMPLES];
    uint32_t candidates = kept->candidates + 1;
    if (bank_random(bank, candidates) == 0) *kept = *call;
    kept->candidates = candidates;
    bank->has_call_samples = true;
}

COLD static void pick_tensor(struct bank *bank, struct tensor_reservoir *reservoir,
                             const struct tensor *freed) {
    uint32_t seen = reservoir->candidates;
    bool is_full = seen > TENSOR_SAMPLES;
    uint32_t index = is_full ? bank_random(bank, TENSOR_SAMPLES) : seen - 1;
    reservoir->samples[index] = (struct tensor_sample){*freed, clock_fast()};
    // Skipping ahead gives the odds of a reservoir without a random number for every free.
    if (is_full) reservoir->next_pick = seen + 1 + bank_random(bank, 2 * seen / TENSOR_SAMPLES);
}

void bank_sample_tensor(struct bank *bank, const struct tensor *freed) {
    struct tensor_reservoir *reservoir =
        shape_is_known(freed->shape) ? &bank->shaped : &bank->unshaped;
    if (UNLIKELY(++reservoir->candidates >= reservoir->next_pick))
        pick_tensor(bank, reservoir, freed);
}
