// The layers that have begun and not ended, with the work that has been done in each so far.
//
// Only the holder of the simulation buffer changes them. The collector reads them meanwhile.
#pragma once

#include "sim/sim_buffer.h"

// `in_dram` is a running total of the cycles with a request in flight.
void open_layer_begin(uint16_t op, uint64_t cycle, uint64_t in_dram);
// Ends the oldest layer of this op. Returns false if there is none.
bool open_layer_end(uint16_t op, uint64_t cycle, uint64_t in_dram, struct layer *ended);
void open_layers_note_work(uint32_t core, uint64_t cycle, uint64_t cycles);
void open_layers_write(struct batch *batch);
