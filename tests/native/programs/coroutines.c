/* Coroutines on adjacent stacks. One is cancelled while it is suspended, and others are switched by a timer. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#define FN __attribute__((noipa))
enum { SIZE = 128 << 10 };
static ucontext_t top, contexts[2];
static char *stacks;
static volatile int running, switches;

static void start(int n, void (*function)(void)) {
    getcontext(&contexts[n]);
    contexts[n].uc_stack = (stack_t){ .ss_sp = stacks + n * SIZE, .ss_size = SIZE };
    contexts[n].uc_link = &top;
    makecontext(&contexts[n], function, 0);
}

FN int t_leaf(int x) { return x + 1; }
FN void t_yield(volatile char *buffer) { swapcontext(&contexts[1], &contexts[0]); buffer[0] = 1; }
/* Its frames reach down to just above the other stack. */
FN void t_worker(void) { volatile char buffer[SIZE - 3000]; t_yield(buffer); buffer[0] = 0; }

FN void t_scheduler(void) {
    swapcontext(&contexts[0], &contexts[1]);
    t_leaf(0);
    munmap(stacks + SIZE, SIZE);
    printf("%d\n", t_leaf(1));
}

static void on_timer(int number) {
    int from = running;
    if (++switches > 300) signal(SIGALRM, SIG_IGN);
    running = !from;
    swapcontext(&contexts[from], &contexts[!from]);
}

static void spin(void) {
    int self = running;
    if (self == 0) setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL);
    while (switches <= 300) t_leaf(0);
}

int main(int count, char **arguments) {
    stacks = mmap(0, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start(0, count > 1 ? spin : t_scheduler);
    start(1, count > 1 ? spin : t_worker);
    signal(SIGALRM, on_timer);
    swapcontext(&top, &contexts[0]);
    puts(count > 1 ? "done" : "calls t_leaf 2\ncalls t_yield 1");
}
