/* A timer whose handler leaves by siglongjmp, mostly out of a probe. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile int sink, timeouts;
static sigjmp_buf target;

__attribute__((noipa)) void t_work(void) { sink++; }
void t_on_timer(int number) { timeouts++; siglongjmp(target, 1); }

__attribute__((noipa)) void t_loop(void) {
    if (!sigsetjmp(target, 1)) setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL);
    while (timeouts < 40) t_work();
    signal(SIGALRM, SIG_IGN);
}

int main(void) {
    signal(SIGALRM, t_on_timer);
    t_loop();
    puts("calls t_loop 1");
}
