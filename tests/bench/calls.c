/* Usage: calls THREADS MILLIONS. Each thread calls one small function that often. Prints nanoseconds per call. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PLAIN __attribute__((no_instrument_function))

__attribute__((noipa)) long hot(long x) { return x * 3 + 1; }

#ifdef HOOKS
PLAIN __attribute__((noipa)) void __cyg_profile_func_enter(void *function, void *site) {}
PLAIN __attribute__((noipa)) void __cyg_profile_func_exit(void *function, void *site) {}
#endif

static long calls;

PLAIN static void *work(void *unused) {
    long x = 0;
    for (long i = calls; i > 0; i--) x = hot(x);
    return (void *)x;
}

PLAIN int main(int count, char **arguments) {
    pthread_t threads[2];
    struct timespec start, end;
    int wanted = atoi(arguments[1]);
    calls = atol(arguments[2]) * 1000000;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < wanted; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < wanted; i++) pthread_join(threads[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / calls);
}
