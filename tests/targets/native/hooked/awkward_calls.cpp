// Calls the awkward library, and counts wrong results. It takes commands as `commands.py` does.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "awkward_library.h"

static std::atomic<long> wrong, rounds;
static int pipe_ends[2];

static void expect(bool is_right) {
    wrong += !is_right;
}

static void call_each() {
    Wide product = toy_wide(Wide{1, 2, 3, 4}, Wide{5, 6, 7, 8});
    expect(product[0] == 5 && product[3] == 32);
    Large large = toy_in_memory(7);
    long sum = 140;
    for (long i = 0; i < 30; i++) sum = sum * 3 % 1000003 + 7 + i;
    expect(toy_on_stack(1, 2, 3, 4, 5, 6, 7, large) == sum);
    expect(toy_floats(1, 2, 3, 4, 5, 6, 7, 8, 9) == 285);
    expect(toy_variadic(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.) == 55);
    expect(toy_two_longs(5).second == -5 && toy_two_doubles(5).second == -5);
    expect(toy_long_double(1) == 1.0L / 3);
    toy_errno();
    expect(errno == EDOM);
    try {
        toy_throw();
        expect(false);
    } catch (const std::runtime_error &error) {
        expect(!strcmp(error.what(), "thrown"));
    }
    toy::Shape square, *volatile shape = &square;
    expect(shape->sides() == 4);
    rounds++;
}

static void jump() {
    jmp_buf place;
    if (!setjmp(place)) toy_jump(&place);
    toy_survive_jump();
}

static void throw_past_a_stale_call() {
    try {
        toy_jump_then_throw();
    } catch (const std::runtime_error &) {
    }
}

static void *wait_for_a_byte(void *) {
    toy_wait(pipe_ends[0]);
    return nullptr;
}

int main() {
    pthread_t waiter = 0;
    if (pipe(pipe_ends)) return 2;
    setlinebuf(stdout);
    printf("%d\n", getpid());
    for (char line[64]; fgets(line, sizeof line, stdin); printf("[%ld, %ld]\n", +wrong, +rounds)) {
        if (strstr(line, "call_each")) std::thread(call_each).join();
        if (strstr(line, "jump")) jump();
        if (strstr(line, "stale")) throw_past_a_stale_call();
        if (strstr(line, "start_waiting"))
            pthread_create(&waiter, nullptr, wait_for_a_byte, nullptr);
        if (strstr(line, "release"))
            expect(write(pipe_ends[1], "", 1) == 1 && !pthread_join(waiter, nullptr));
        if (strstr(line, "cancel"))
            expect(!pthread_cancel(waiter) && !pthread_join(waiter, nullptr));
        if (strstr(line, "keep_calling"))
            std::thread([] {
                for (;; jump()) call_each();
            }).detach();
    }
    _exit(0);
}
