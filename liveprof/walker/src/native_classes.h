// Tells which of the C++ classes that the walk knows is at an address.
#pragma once

#include "walk.h"

enum native_class class_of(uint64_t address);
void native_classes_end(void);
