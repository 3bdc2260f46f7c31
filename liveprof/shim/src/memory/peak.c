#include "memory/peak.h"

#include <string.h>

#include "base/clock.h"
#include "python/phases.h"
#include "python/python_lines.h"
#include "wire/devices.h"

#define SITE_BITS 12
#define SITES (1 << SITE_BITS)
#define MAX_PROBES 16
#define NOTABLE_RISE 64  // As a fraction of the peak.
#define LONGEST_WAIT (30 * SECOND)

union site_key {
    struct {
        uint16_t module, line;
        uint8_t device, phase;
    };
    uint64_t word;  // It is never 0, since no phase is.
};

static struct site {
    uint64_t key;
    uint64_t live;
    uint64_t saved;  // What was live at the peak that has the number below.
    uint64_t saved_at;
} sites[SITES];
static bool has_sites;

static struct peak {
    uint64_t bytes, number, time;
    uint64_t written_bytes, written_number, first_written_at, next_writing;
} peaks[DEVICES];

// Returns the site's index plus 1, or 0 if there is no room.
static uint16_t site_with(uint64_t key) {
    uint64_t first = fib_hash(key) >> (64 - SITE_BITS);
    for (uint64_t probe = 0; probe < MAX_PROBES; probe++) {
        struct site *site = &sites[(first + probe) % SITES];
        if (!LOAD(site->key) && CAS(site->key, 0, key)) STORE(has_sites, true);
        if (LOAD(site->key) == key) return (uint16_t)(site - sites + 1);
    }
    return 0;
}

// Racing threads can make `saved` off by a tensor, until the next peak. `live` stays exact.
static void change(const struct tensor *tensor, uint64_t bytes) {
    struct site *site = &sites[tensor->peak_site - 1];
    uint64_t number = LOAD(peaks[tensor->device].number), before = FETCH_ADD(site->live, bytes);
    if (LOAD(site->saved_at) == number) return;
    STORE(site->saved, before);
    STORE(site->saved_at, number);
}

void peak_add_tensor(struct thread *thread, struct tensor *tensor) {
    union site_key key = {.word = 0};
    key.module = python_current_module(thread);
    key.line = tensor->line;
    key.device = tensor->device;
    key.phase = phase_of(thread, key.module);
    tensor->peak_site = site_with(key.word);
    if (tensor->peak_site) change(tensor, tensor->bytes * tensor->weight);
}

void peak_remove_tensor(const struct tensor *tensor) {
    change(tensor, -tensor->bytes * tensor->weight);
}

void peak_note_level(uint8_t device, uint64_t live) {
    struct peak *peak = &peaks[device];
    // An equal peak counts too, since modules and lines have no names just after an attach.
    if (live < LOAD(peak->bytes)) return;
    STORE(peak->bytes, live);
    STORE(peak->time, clock_fast());
    FETCH_ADD(peak->number, 1);
}

static void write_peak(struct batch *batch, uint8_t device) {
    struct packer *out = batch->out;
    struct peak *peak = &peaks[device];
    uint64_t number = LOAD(peak->number);
    batch_event(batch, "peak", 4);
    pack_device(out, device);
    pack_uint(out, LOAD(peak->bytes));
    pack_uint(out, clock_between(LOAD(peak->time), clock_fast()));
    struct open_array rows = pack_array_begin(out);
    for (struct site *site = sites; LOAD(has_sites) && site < sites + SITES; site++) {
        union site_key key = {.word = LOAD(site->key)};
        uint64_t bytes = LOAD(site->saved_at) == number ? LOAD(site->saved) : LOAD(site->live);
        if (!key.word || key.device != device || !bytes) continue;
        pack_array(out, 4);
        pack_string(out, phase_name(key.phase));
        pack_uint(out, key.module);
        pack_uint(out, key.line);
        pack_uint(out, bytes);
        rows.count++;
    }
    pack_array_end(out, rows);
}

void peak_write_changes(struct batch *batch, bool is_final) {
    uint64_t now = clock_monotonic();
    for (uint8_t device = 0; device < DEVICES; device++) {
        struct peak *peak = &peaks[device];
        uint64_t bytes = LOAD(peak->bytes), number = LOAD(peak->number);
        bool has_risen = bytes - peak->written_bytes > bytes / NOTABLE_RISE;
        bool is_due = is_final || has_risen || now >= peak->next_writing;
        if (number == peak->written_number || !is_due) continue;
        write_peak(batch, device);
        peak->written_bytes = bytes;
        peak->written_number = number;
        peak->first_written_at = peak->first_written_at ?: now;
        uint64_t age = now - peak->first_written_at;
        peak->next_writing = now + (age < LONGEST_WAIT ? age : LONGEST_WAIT);
    }
}

void peak_write_all(struct batch *batch) {
    for (uint8_t device = 0; device < DEVICES; device++)
        if (LOAD(peaks[device].bytes)) write_peak(batch, device);
}

void peak_forget(void) {
    if (EXCHANGE(has_sites, false)) memset(sites, 0, sizeof sites);
    memset(peaks, 0, sizeof peaks);
}
