#pragma once

#include <csetjmp>

typedef double Wide __attribute__((vector_size(32)));
struct Large {
    long words[30];
};
struct Longs {
    long first, second;
};
struct Doubles {
    double first, second;
};

extern "C" {
long toy_on_stack(long, long, long, long, long, long, long, Large);
double toy_floats(double, float, double, double, double, double, double, double, double);
double toy_variadic(int count, ...);
Large toy_in_memory(long seed);
Longs toy_two_longs(long);
Doubles toy_two_doubles(double);
long double toy_long_double(long double);
Wide toy_wide(Wide, Wide);
void toy_errno();
void toy_throw();
void toy_jump(jmp_buf *);
void toy_survive_jump();
void toy_jump_then_throw();
void toy_wait(int descriptor);
}

namespace toy {
struct Shape {
    virtual int sides() const;
};
}  // namespace toy
