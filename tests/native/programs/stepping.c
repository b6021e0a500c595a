/* Included before a program, it single-steps that program's `main` and unwinds the stack at every instruction, as a
   sampling profiler might. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

static long steps, lost;
static void *outermost;
int stepped_main(void);

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
    *(int *)found |= (void *)_Unwind_GetIP(context) == outermost;
    return _URC_NO_REASON;
}

static void on_step(int number) {
    int found = 0;
    _Unwind_Backtrace(visit, &found);
    lost += !found;
    if (++steps == 40000) {
        printf("lost %ld\n", lost);
        exit(0);
    }
}

static void set_trap_flag(int number, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[17] |= 0x100;
}

int main(void) {
    outermost = __builtin_return_address(0);
    signal(SIGTRAP, on_step);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = set_trap_flag, .sa_flags = SA_SIGINFO }, NULL);
    raise(SIGUSR1);
    for (;;) stepped_main();
}
