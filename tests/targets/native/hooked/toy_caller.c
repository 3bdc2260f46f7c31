// Calls the toy engine until its stdin ends.
#include <poll.h>

#include "../counters.h"

void churn(int bytes);

int main(void) {
    for (int ready = 0; ready <= 0; beat(ready = poll(&(struct pollfd){0, POLLIN, 0}, 1, 5)))
        churn(8);
}
