#include "base/orphan.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/common.h"

#define STACK_SIZE (1 << 20)  // A preloaded library may wrap `execve`, and need much of it.
// Each new process borrows our memory, and its parent sleeps until it has called exec or exited.
#define BORROWING (CLONE_VM | CLONE_VFORK)
#define NO_SIGNAL_AT_EXIT 0

struct launch {
    char *const *command, *const *environment;
    int channel, error;
    char *stacks;
};

static bool redirect(int from, int to) {
    return dup2(from, to) == to && fcntl(to, F_SETFD, 0) == 0;
}

static int run_command(void *argument) {
    struct launch *launch = argument;
    setsid();
    int nowhere = redirect(launch->channel, STDIN_FILENO) ? open("/dev/null", O_WRONLY) : -1;
    if (redirect(nowhere, STDOUT_FILENO) && redirect(nowhere, STDERR_FILENO))
        execve(launch->command[0], launch->command, launch->environment);
    launch->error = errno;
    return 1;
}

// An exec would make a process signal its parent after all, so this one stands between the two.
static int start_and_leave(void *argument) {
    struct launch *launch = argument;
    if (clone(run_command, launch->stacks + STACK_SIZE, BORROWING | SIGCHLD, launch) < 0)
        launch->error = errno;
    return 0;
}

int orphan_start(char *const command[], char *const environment[], int channel) {
    struct launch launch = {.command = command, .environment = environment, .channel = channel};
    launch.stacks = mmap(NULL, 2 * STACK_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (launch.stacks == MAP_FAILED) return errno;
    pid_t middle = clone(start_and_leave, launch.stacks + 2 * STACK_SIZE,
                         BORROWING | NO_SIGNAL_AT_EXIT, &launch);
    if (middle < 0) launch.error = errno;
    else waitpid(middle, NULL, __WCLONE);
    munmap(launch.stacks, 2 * STACK_SIZE);
    return launch.error;
}
