#include "wire/devices.h"

#include <stdio.h>

void pack_device(struct packer *out, unsigned device) {
    char name[16] = "cpu";
    if (device != CPU) snprintf(name, sizeof name, "cuda:%u", device - 1);
    pack_string(out, name);
}
