// Calls whose tree and times are known. Each scenario has a root of its own.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define FN extern "C" __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")
static std::jmp_buf target;
static volatile long ticks;

FN void t_leaf() { usleep(200); NO_TAIL_CALL; }
FN void t_recurse(int depth) { if (depth) t_recurse(depth - 1); else t_leaf(); NO_TAIL_CALL; }
FN void t_tail() { t_leaf(); }
FN void t_calls_tail() { t_tail(); NO_TAIL_CALL; }

FN void t_throw() { throw 1; }
FN void t_thrown_through() { t_throw(); NO_TAIL_CALL; }
FN void deeper() { volatile char room[64] = { 1 }; t_leaf(); room[0] = 0; }
FN void t_catch() { try { t_thrown_through(); } catch (int) {} deeper(); NO_TAIL_CALL; }

FN void t_longjmp() { std::longjmp(target, 1); }
FN void t_setjmp() { if (!setjmp(target)) t_longjmp(); t_leaf(); NO_TAIL_CALL; }

FN void *t_thread(void *) { t_leaf(); pthread_exit(nullptr); }
FN void t_in_child() { t_leaf(); _exit(0); }
FN void t_fork() { if (fork() == 0) t_in_child(); wait(nullptr); NO_TAIL_CALL; }

FN void t_on_timer(int) { ticks = ticks + 1; }
FN void t_hot() { NO_TAIL_CALL; }

int main(int count, char **) {
    if (count > 1) {
        long calls = 0;
        itimerval often = { { 0, 200 }, { 0, 200 } }, never = {};
        std::signal(SIGALRM, t_on_timer);
        setitimer(ITIMER_REAL, &often, nullptr);
        for (; ticks < 50 || calls < 100000; calls++) t_hot();
        setitimer(ITIMER_REAL, &never, nullptr);
        std::printf("calls t_hot %ld\ncalls t_on_timer %ld\n", calls, ticks);
    } else {
        t_recurse(2);
        t_calls_tail();
        t_catch();
        t_setjmp();
        for (int i = 0; i < 3; i++) {
            pthread_t thread;
            pthread_create(&thread, nullptr, t_thread, nullptr);
            pthread_join(thread, nullptr);
        }
        t_fork();
        std::puts("calls t_leaf 8\ncalls t_recurse 3\ncalls t_thread 3\ncalls t_fork 1");
    }
    std::fflush(stdout);
    raise(SIGKILL);
}
