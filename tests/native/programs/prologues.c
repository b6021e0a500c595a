/* Prologues of each length up to that of a jump, as compilers make them. */
#include <stdio.h>

#define FUNCTION __attribute__((noinline))
volatile int sink;

FUNCTION int t_leaf(int n) {
    return n + sink;
}

FUNCTION int t_one_push(void) {
    return t_leaf(100000) + 1;
}

FUNCTION int t_loop_after_push(void) {
    do sink += 0;
    while (t_leaf(0) > 9);
    return 2;
}

FUNCTION int t_saves(int a, int b) {
    return t_leaf(a) * b + t_leaf(b) * a;
}

FUNCTION int t_local(void) {
    volatile int local[4] = { 1 };
    return t_leaf(local[0]) + local[1];
}

int main(void) {
    puts("start");
    printf("%d\n", t_one_push() + t_loop_after_push() + t_saves(sink + 2, sink + 3) + t_local());
    puts("calls t_leaf 5\ncalls t_one_push 1\ncalls t_loop_after_push 1\ncalls t_saves 1\ncalls t_local 1");
}
