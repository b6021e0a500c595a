/* Runs one loop at the same time in threads, children, a signal handler and coroutines that change threads, and prints
   how often it went round. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { ROUNDS = 3000000, THREADS = 4 };

static long *total;
static ucontext_t coroutines[THREADS], callers[THREADS];
static char stacks[THREADS][1 << 16];

/* Before the loop it may fork or be suspended, and go on elsewhere without being called again. */
__attribute__((noipa)) void t_loop(long rounds, int forks, long coroutine) {
    int is_child = forks && fork() == 0;
    if (coroutine >= 0) swapcontext(&coroutines[coroutine], &callers[coroutine]);
    long left = rounds;
    do __asm__ volatile("" : "+r"(left));
    while (--left);
    for (long seen = *total; !__atomic_compare_exchange_n(total, &seen, seen + rounds, 0, 0, 0);) {}
    if (is_child) _exit(0);
}

static void on_alarm(int number) { t_loop(100, 0, -1); }

static void *in_thread(void *unused) {
    t_loop(ROUNDS, 0, -1);
    return 0;
}

static void *resume(void *coroutine) {
    swapcontext(&callers[(long)coroutine], &coroutines[(long)coroutine]);
    return 0;
}

static void in_coroutine(int n) { t_loop(ROUNDS, 0, n); }

static void together(void *(*start)(void *)) {
    pthread_t threads[THREADS];
    for (long n = 0; n < THREADS; n++) pthread_create(&threads[n], 0, start, (void *)n);
    t_loop(ROUNDS, 0, -1);
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], 0);
}

int main(int count, char **arguments) {
    total = mmap(0, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
#ifdef USES_GS
    long seen;
    __asm__ volatile("syscall" : "=a"(seen) : "a"(158), "D"(0x1001), "S"(total) : "rcx", "r11", "memory");
#endif
    for (int n = 0; n < 3; n++) t_loop(ROUNDS, 1, -1);
    while (wait(0) > 0) {}
    for (int n = 0; n < 300; n++) {
        t_loop(10, 1, -1);
        wait(0);
    }
    for (long n = 0; n < THREADS; n++) {
        getcontext(&coroutines[n]);
        coroutines[n].uc_stack = (stack_t){.ss_sp = stacks[n], .ss_size = sizeof stacks[n]};
        coroutines[n].uc_link = &callers[n];
        makecontext(&coroutines[n], (void (*)(void))in_coroutine, 1, (int)n);
        resume((void *)n);
    }
    together(resume);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, 0);
    together(in_thread);
    signal(SIGALRM, SIG_IGN);
#ifdef USES_GS
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    if (seen != *total) return 1;
#endif
    printf("%ld\n", *total);
}
