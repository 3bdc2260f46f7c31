// Objects whose data is a plain buffer.
#pragma once

#include "frontier.h"

void bytearray_visit(uint64_t object, struct place place);
// For `array.array`.
void array_visit(uint64_t object, struct place place);
void ndarray_visit(uint64_t object, struct place place);
