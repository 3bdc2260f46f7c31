// A library and, without LIBRARY, its program. They compare a function's address, and call from the
// very top of a stack.
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>

namespace toy {
int relu(int x);
int on_fiber(int x);
bool is_relu();
}  // namespace toy

#ifdef LIBRARY
int toy::relu(int x) {
    return x > 0 ? x : 0;
}

int toy::on_fiber(int x) {
    return x + 1;
}

static int (*volatile activation)(int) = toy::relu;

bool toy::is_relu() {
    return activation == relu;
}
#else
static int count;

static void fiber_main() {
    count = toy::on_fiber(toy::relu(count));
}

int main() {
    const size_t size = 1 << 16;
    char *stack = (char *)mmap(0, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, size, PROT_READ | PROT_WRITE);
    dprintf(1, "%d\n", getpid());
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        ucontext_t caller, fiber;
        getcontext(&fiber);
        fiber.uc_stack = {stack, 0, size};
        fiber.uc_link = &caller;
        makecontext(&fiber, fiber_main, 0);
        swapcontext(&caller, &fiber);
        dprintf(1, "[%d, %d]\n", count, toy::is_relu());
    }
}
#endif
