/* Long runs, for timings and flight recorders. Each argument names a scenario. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FN __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

static __thread jmp_buf target;

static inline long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Returns how long it really took. */
FN long t_spin(long ns) {
    if (ns == 0) return 0;
    long start = now(), end;
    while ((end = now()) - start < ns) {}
    return end - start;
}

FN int t_empty(void) { return 0; }
FN void t_rare(void) { t_spin(1000000); NO_TAIL_CALL; }
FN void t_tiny(long n) { if (n % 100000 == 99999) t_rare(); else t_spin(0); NO_TAIL_CALL; }
FN void t_odd(int depth);
FN void t_even(int depth) { if (depth) t_odd(depth - 1); else t_spin(1000000); NO_TAIL_CALL; }
FN void t_odd(int depth) { t_even(depth - 1); NO_TAIL_CALL; }
FN void t_right(int depth);
FN void t_left(int depth) { if (depth) t_left(depth - 1), t_right(depth - 1); NO_TAIL_CALL; }
FN void t_right(int depth) { if (depth) t_left(depth - 1), t_right(depth - 1); NO_TAIL_CALL; }
FN void t_jump(void) { longjmp(target, 1); }
FN void t_fails(void) { t_jump(); NO_TAIL_CALL; }
FN void t_tries(void) { if (!setjmp(target)) t_fails(); }
FN void *t_request(void *unused) { t_left(3); return unused; }
FN void t_waits(void) { puts("waiting"); fflush(stdout); getchar(); NO_TAIL_CALL; }

FN void *t_worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    for (long n = 0; n < 200000; n++) t_tiny(n);
    for (int n = 0; n < 300; n++) t_tries();
    return t_request(NULL);
}

FN void t_naps(void) { usleep(100); NO_TAIL_CALL; }
FN void t_sinks(long bytes) { volatile char room[bytes + 1]; room[0] = 0; t_naps(); NO_TAIL_CALL; }

/* Between its naps it makes throttled calls. Every other nap is `bytes` further down the stack. */
FN void *t_neighbour(void *bytes) {
    for (int n = 0; n < 600; n++) {
        t_sinks(n % 2 * (long)bytes);
        for (int call = 0; call < 100; call++) t_empty();
    }
    return NULL;
}

/* Three threads have their stacks in one round 64 KiB. */
static void neighbours(void) {
    enum { THREADS = 3, STACK = 20 << 10 };
    char *stacks = aligned_alloc(64 << 10, 64 << 10);
    pthread_t threads[THREADS];
    for (int n = 0; n < THREADS; n++) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (pthread_attr_setstack(&attributes, stacks + n * STACK, STACK)) abort();
        pthread_create(&threads[n], &attributes, t_neighbour, NULL);
    }
    t_neighbour((void *)100000);
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    puts("calls t_naps 2400\ncalls t_empty 240000");
}

static int compare(const void *one, const void *other) { return (*(long *)one > *(long *)other) * 2 - 1; }

/* Each call is timed from inside and from outside, so the true percentiles lie between those that it prints. */
static void lengths(void) {
    enum { CALLS = 200 };
    long inner[CALLS], outer[CALLS];
    for (int n = 0; n < CALLS; n++) {
        long start = now();
        inner[n] = t_spin(n % 50 == 0 ? 3000000 : n % 5 == 0 ? 700000 : 30000 + 100 * n);
        outer[n] = now() - start;
    }
    qsort(inner, CALLS, sizeof(long), compare);
    qsort(outer, CALLS, sizeof(long), compare);
    int ranks[] = { 100, 180, 198, 200 };
    for (int n = 0; n < 4; n++) printf("%ld %ld\n", inner[ranks[n] - 1], outer[ranks[n] - 1]);
}

int main(int count, char **arguments) {
    pthread_t threads[2];
    for (char **name = arguments + 1; *name; name++) {
        if (!strcmp(*name, "lengths")) lengths();
        if (!strcmp(*name, "neighbours")) neighbours();
        if (!strcmp(*name, "waits")) t_waits();
        if (!strcmp(*name, "deep")) t_even(3000), puts("calls t_even 1501\ncalls t_odd 1500");
        if (!strcmp(*name, "wide")) t_left(17), puts("calls t_left 131072\ncalls t_right 131071");
        if (!strcmp(*name, "workers")) {
            pthread_create(&threads[0], NULL, t_worker, "first worker");
            pthread_create(&threads[1], NULL, t_worker, "second worker");
            for (int n = 0; n < 2; n++) pthread_join(threads[n], NULL);
            puts("calls t_tiny 400000\ncalls t_spin 400000\ncalls t_rare 4\ncalls t_jump 600");
        }
        if (!strcmp(*name, "twins")) {
            /* Parent and child go on with one call site and one stack pointer. */
            pid_t child = -1;
            for (volatile long n = 0; n < 4000000; n++) {
                if (n == 1000000) child = fork();
                t_empty();
            }
            if (child == 0) _exit(0);
            wait(NULL);
            puts("calls t_empty 7000000");
        }
        if (!strcmp(*name, "churn")) {
            for (int n = 0; n < 40; n++) {
                if (fork() == 0) t_request(NULL), _exit(0);
                wait(NULL);
                pthread_create(&threads[0], NULL, t_request, NULL);
                pthread_join(threads[0], NULL);
            }
            puts("calls t_request 80\ncalls t_left 640");
        }
    }
}
