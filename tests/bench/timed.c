/* Prints the nanoseconds that a call takes, over 64 functions that are each called too seldom to be throttled. With an
   argument, prints those of two readings of the clock that the probes use. */
#include <stdio.h>
#include <time.h>

#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each) \
    EIGHT(each, 0) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6) EIGHT(each, 7)
#ifdef CALLERS
/* A function that may call another has other probes than a leaf. */
static void (*volatile never)(void);
#define DEFINE(n) __attribute__((noipa)) long hot##n(long x) { if (never) never(); return x * 3 + 1; }
#else
#define DEFINE(n) __attribute__((noipa)) long hot##n(long x) { return x * 3 + 1; }
#endif
#define CALL(n) for (int i = 0; i < CALLS; i++) x = hot##n(x);

enum { CALLS = 8000 };

ALL(DEFINE)

static inline long read_clock(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    long ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

int main(int count, char **arguments) {
    struct timespec start, end;
    long x = 0;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (count > 1) {
        for (int i = 0; i < 2 * 64 * CALLS; i++) x += read_clock();
    } else {
        ALL(CALL)
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / (64 * CALLS));
    return x == 0;
}
