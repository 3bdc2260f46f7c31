#include <sys/prctl.h>
#include <unistd.h>

#include "../counters.h"

int main(void) {
    prctl(PR_SET_DUMPABLE, 0);
    for (;;) beat(usleep(5000));
}
