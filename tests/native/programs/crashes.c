/* Crashes in an instruction that a probe displaces: at an entry without arguments, and else just before a return. */
#include <stdio.h>

static inline int load(volatile int *place) {
    return *place;
}

static inline int load_next(volatile int *place) {
    return load(place + 1) + 1;
}

__attribute__((noinline)) int t_first(volatile int *place) {
    return load_next(place);
}

__attribute__((noinline)) void t_last(volatile int *place, int value) {
    value = value * value * value / 7;
    *place = value;
}

int main(int count, char **arguments) {
    volatile int *volatile nowhere = NULL;
    if (count > 1) t_last(nowhere, count);
    printf("%d\n", t_first(nowhere));
}
