// Makes REQUESTS requests at random times, at most PACE a second. Prints the seconds that it took.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "liveprof_sim.h"

enum { TENSORS = 200, TENSOR_SIZE = 1 << 24, CHANNELS = 32, IN_FLIGHT = 256, REQUEST_SIZE = 32 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    uint64_t requests = atoll(arguments[1]), pace = atoll(arguments[2]), cycle = 0;
    uint64_t addresses[IN_FLIGHT], offsets[TENSORS] = {0};
    for (uint64_t id = 0; id < TENSORS; id++)
        liveprof_tensor(0, id, "tensor", id * TENSOR_SIZE, TENSOR_SIZE);
    double start = now();
    for (uint64_t number = 0; number < requests; number++) {
        uint64_t *address = &addresses[number % IN_FLIGHT], chance = random();
        if (number >= IN_FLIGHT)
            liveprof_pop(cycle += chance & 1, *address, *address / TENSOR_SIZE % 3 == 0);
        uint64_t id = number * (TENSORS - 3) / requests + chance / 4 % 3;
        *address = id * TENSOR_SIZE + (offsets[id] += REQUEST_SIZE) % TENSOR_SIZE;
        liveprof_push(cycle += chance / 2 & 1, *address, REQUEST_SIZE, id % 3 == 0, chance / 16 % 4,
                      *address / REQUEST_SIZE % CHANNELS);
        while (number % 4096 == 0 && now() < start + (double)number / pace) usleep(200);
    }
    printf("%f\n", now() - start);
}
