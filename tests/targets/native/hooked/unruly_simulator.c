// Makes more requests than the shim's log holds: in a forked child, and then with every descriptor
// closed. It waits for a line before each.
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "liveprof_sim.h"

static void simulate(uint64_t requests) {
    for (uint64_t cycle = 0; cycle < requests; cycle++) {
        liveprof_push(cycle, 0x1000, 32, false, 0, 0);
        liveprof_pop(cycle + 1, 0x1000, false);
    }
}

static void await_line(void) {
    char line[256];
    if (dprintf(1, "%d\n", getpid()) < 0 || !fgets(line, sizeof line, stdin)) _exit(1);
}

int main(void) {
    int status = 1;
    simulate(1);
    await_line();
    if (fork() == 0) {
        simulate(2500000);
        return 0;
    }
    wait(&status);
    await_line();
    for (int descriptor = 3; descriptor < 4096; descriptor++) close(descriptor);
    simulate(2500000);
    return status;
}
