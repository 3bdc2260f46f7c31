// A function for each way in which a call can be hard to stand in the middle of.
#include "awkward_library.h"

#include <unistd.h>
#include <cerrno>
#include <cstdarg>
#include <stdexcept>

extern "C" {
long toy_on_stack(long a, long b, long c, long d, long e, long f, long g, Large large) {
    long sum = a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
    for (long word : large.words) sum = sum * 3 % 1000003 + word;
    return sum;
}

double toy_floats(double a, float b, double c, double d, double e, double f, double g, double h,
                  double i) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}

double toy_variadic(int count, ...) {
    va_list values;
    va_start(values, count);
    double sum = 0;
    while (count--) sum += va_arg(values, double);
    va_end(values);
    return sum;
}

Large toy_in_memory(long seed) {
    Large large;
    for (long &word : large.words) word = seed++;
    return large;
}

Longs toy_two_longs(long a) {
    return {a, -a};
}
Doubles toy_two_doubles(double a) {
    return {a, -a};
}
long double toy_long_double(long double a) {
    return a / 3;
}
Wide toy_wide(Wide a, Wide b) {
    return a * b;
}
void toy_errno() {
    errno = EDOM;
}
void toy_throw_inner() {
    throw std::runtime_error("thrown");
}
void toy_throw() {
    toy_throw_inner();
}
void toy_jump(jmp_buf *place) {
    longjmp(*place, 1);
}
void toy_survive_jump() {
    jmp_buf place;
    if (!setjmp(place)) toy_jump(&place);
}
void toy_jump_then_throw() {
    jmp_buf place;
    if (!setjmp(place)) toy_jump(&place);
    throw std::runtime_error("thrown");
}
void toy_wait(int descriptor) {
    char byte;
    if (read(descriptor, &byte, 1) < 0) _exit(3);
}
void toy_never_called() {
}
}

int toy::Shape::sides() const {
    return 4;
}
