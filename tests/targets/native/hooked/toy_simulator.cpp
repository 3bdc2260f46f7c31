// A simulator whose every figure is known. Each of THREADS cores reads the weights and writes the
// output ROUNDS times. With a third argument, it waits for a line before each layer.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "liveprof_sim.h"

enum { WEIGHTS = 7, OUTPUT = 9, LATENCY = 10 };

static void work(uint64_t start, uint32_t core, uint64_t rounds) {
    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t cycle = start + round * LATENCY, offset = core * 64;
        liveprof_push(cycle, 0x1000 + offset, 32, false, core, core % 2);
        liveprof_push(cycle, 0x2000 + offset, 64, true, core, 2);
        liveprof_pop(cycle + LATENCY, 0x2000 + offset, true);
        liveprof_pop(cycle + LATENCY, 0x1000 + offset, false);
    }
    liveprof_core_busy(start + rounds * LATENCY, core, rounds * LATENCY / 2);
}

int main(int count, char **arguments) {
    uint64_t threads = atoi(arguments[1]), rounds = atoi(arguments[2]), cycle = 0;
    liveprof_tensor(0, WEIGHTS, "weights", 0x1000, 4096);
    liveprof_tensor(0, OUTPUT, "output", 0x2000, 4096);
    for (const char *layer : {"conv", "gemm"}) {
        char line[256];
        if (count > 3 && (dprintf(1, "%d\n", getpid()) < 0 || !fgets(line, sizeof line, stdin)))
            return 1;
        liveprof_begin_layer(cycle, layer);
        std::vector<std::thread> cores;
        for (uint32_t core = 0; core < threads; core++) cores.emplace_back(work, cycle, core, rounds);
        for (std::thread &core : cores) core.join();
        liveprof_end_layer(cycle += rounds * LATENCY, layer);
    }
    liveprof_push_tensor(cycle, OUTPUT, 0x1000, 8, false, 0, 0);
    liveprof_pop(cycle, 0x1000, false);
    liveprof_release(cycle, WEIGHTS);
    liveprof_push(cycle, 0x1000, 8, false, 0, 0);
    printf("%llu\n", (unsigned long long)cycle);
}
