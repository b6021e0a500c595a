/* A call chain with an inlined frame, for debuggers. */
#include <stdlib.h>

#define FN __attribute__((noinline))
volatile int sink;
FN void stop_here(void) { sink = 0; }
FN void t_inner(int x) {
    sink = x;
    stop_here();
    sink++;
}
static inline __attribute__((always_inline)) void inlined(int x) {
    t_inner(x + 1);
    sink++;
}
FN void t_outer(int x) {
    inlined(x * 2);
    sink++;
}
FN int t_crash(volatile int *pointer) {
    return *pointer;
}
FN void t_spin(void) { __asm__ volatile(""); }

void enter(void *function, void *site) { if (function == t_inner) abort(); }

int main(int count, char **arguments) {
    if (count == 2) t_crash(NULL);
    for (long i = 0; count == 3 && i < 30000000; i++) t_spin();
    t_outer(count);
    return 0;
}
