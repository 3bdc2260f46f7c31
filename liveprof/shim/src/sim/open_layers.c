#include "sim/open_layers.h"

#include <string.h>

#include "base/clock.h"

#define MAX_OPEN_LAYERS 256
#define CORES_COMPARED 64  // The busiest core of a layer is sought among the first so many.

static uint32_t count;
static bool has_seen_work;
static struct open_layer {
    uint16_t op;
    uint64_t start, in_dram, busy[CORES_COMPARED];
} layers[MAX_OPEN_LAYERS];

static void put_at(uint32_t index, const struct open_layer *layer) {
    STORE(layers[index].op, layer->op);
    STORE(layers[index].start, layer->start);
    layers[index].in_dram = layer->in_dram;
    memcpy(layers[index].busy, layer->busy, sizeof layer->busy);
}

void open_layer_begin(uint16_t op, uint64_t cycle, uint64_t in_dram) {
    if (count == MAX_OPEN_LAYERS) return;  // Its end will count as dropped.
    put_at(count, &(struct open_layer){.op = op, .start = cycle, .in_dram = in_dram});
    RELEASE(count, count + 1);
}

static uint64_t most_of(const uint64_t busy[CORES_COMPARED]) {
    uint64_t most = 0;
    for (int core = 0; core < CORES_COMPARED; core++)
        if (busy[core] > most) most = busy[core];
    return most;
}

bool open_layer_end(uint16_t op, uint64_t cycle, uint64_t in_dram, struct layer *ended) {
    uint32_t index = 0;
    while (index < count && layers[index].op != op) index++;
    if (index == count) return false;
    const struct open_layer *layer = &layers[index];
    *ended = (struct layer){
        .op = op,
        .start = layer->start,
        .end = cycle > layer->start ? cycle : layer->start,
        .computing = has_seen_work ? most_of(layer->busy) : NEVER,
        .in_dram = in_dram - layer->in_dram,
    };
    for (; index + 1 < count; index++) put_at(index, &layers[index + 1]);
    RELEASE(count, count - 1);
    return true;
}

void open_layers_note_work(uint32_t core, uint64_t cycle, uint64_t cycles) {
    has_seen_work = true;
    for (uint32_t i = 0; core < CORES_COMPARED && i < count; i++) {
        uint64_t age = clock_between(layers[i].start, cycle);
        layers[i].busy[core] += cycles < age ? cycles : age;
    }
}

void open_layers_write(struct batch *batch) {
    for (uint32_t i = 0, open = ACQUIRE(count); i < open; i++)
        BATCH_NUMBERS(batch, "layer", LOAD(layers[i].op), LOAD(layers[i].start));
}
