#include "sim/window_grid.h"

#include "record/threads.h"

#define MAX_WINDOWS 65536

static struct counter_table used, spare;  // Only their keys matter.
static unsigned bits;
static uint32_t epoch, highest_subjects[LANES];

bool window_grid_init(void) {
    return counter_table_init(&used, WINDOW_ROWS, WINDOW_CHAIN_BITS) &&
           counter_table_init(&spare, WINDOW_ROWS, WINDOW_CHAIN_BITS);
}

static void widen(void) {
    struct counter_table narrow = used;
    used = spare;
    for (const struct counter_row *row = narrow.rows; row < narrow.rows + narrow.count; row++)
        counter_table_values(&used, key_of_wider_window(row->key));
    counter_table_empty(&narrow);
    spare = narrow;
    bits++;
}

static void start_afresh(void) {
    counter_table_empty(&used);
    bits = highest_subjects[TENSOR_LANE] = highest_subjects[CHANNEL_LANE] = 0;
}

unsigned window_grid_add(enum lane lane, uint32_t subject, uint64_t cycle) {
    uint32_t present = threads_epoch();
    if (present && present != epoch) epoch = present, start_afresh();
    while (cycle >> bits > NUMBER_MASK) widen();
    counter_table_values(&used, window_key(lane, subject, cycle >> bits));
    if (subject > highest_subjects[lane]) highest_subjects[lane] = subject;
    // Each lane needs a window however wide they are, so those come on top.
    uint32_t limit = MAX_WINDOWS + highest_subjects[TENSOR_LANE] + highest_subjects[CHANNEL_LANE];
    while (used.count > limit && bits < 63) widen();
    return bits;
}
