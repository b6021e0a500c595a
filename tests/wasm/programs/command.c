/* A WASI command that prints the square of each argument, and exits with their number. */
#include <stdio.h>
#include <stdlib.h>

static inline int times(int a, int b) { return a * b; }
static inline int squared(int n) { return times(n, n); }

__attribute__((noinline)) void show(const char *argument) {
    int number = atoi(argument);
    if (number < 0) abort();
    printf("%d\n", squared(number));
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) show(argv[i]);
    return argc - 1;
}
