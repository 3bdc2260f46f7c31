// A double of the newer torch.profiler, which takes CUPTI's records without subscribing.
#include <stddef.h>

int cuptiActivityRegisterCallbacks(void *lend, void *take);

void toy_profile(void) {
    cuptiActivityRegisterCallbacks((void *)toy_profile, (void *)toy_profile);
}
