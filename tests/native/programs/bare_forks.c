/* Without a C library: many calls, then as many in a thread, in the child of a fork, and again in the parent. */
#include <asm/unistd.h>

static inline __attribute__((always_inline)) long call(long number, long a, long b, long c) {
#ifdef __x86_64__
    register long d __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(d) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#endif
}

enum { SIGCHLD = 17, NEW_THREAD = 0x50f00 };
static char stack[1 << 16] __attribute__((aligned(16)));
static volatile int finished;

__attribute__((noipa)) long t_leaf(long x) { return 3 * x + 1; }
__attribute__((noipa)) void work(void) { for (long i = 0; i < 5000; i++) t_leaf(i); }
__attribute__((noipa)) void t_in_thread(void) { work(); finished = 1; }
__attribute__((noipa)) void t_in_child(void) { work(); __asm__ volatile(""); }

void _start(void) {
    work();
    if (call(__NR_clone, NEW_THREAD, (long)(stack + sizeof stack), 0) == 0) t_in_thread(), call(__NR_exit, 0, 0, 0);
    work();
    while (!finished) call(__NR_sched_yield, 0, 0, 0);
    if (call(__NR_clone, SIGCHLD, 0, 0) == 0) t_in_child(), call(__NR_exit, 0, 0, 0);
    work();
    call(__NR_wait4, -1, 0, 0);
    call(__NR_write, 1, (long)"calls t_leaf 25000\n", 19);
    call(__NR_exit_group, 0, 0, 0);
}
