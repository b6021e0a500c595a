// Calls that end without a return of their own. Each takes one unit of time, and is followed by a longer rest that is
// not its own. Built with -DLIBRARY this is the library, and otherwise the program.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

#define FN extern "C" __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")
enum { UNIT = 20000, REST = 300000 };

FN void t_lib_throws(), t_lib_each(void (*)()), t_lib_last();

#ifdef LIBRARY
void t_lib_throws() { usleep(UNIT); throw 1; }
void t_lib_each(void (*callback)()) { callback(); NO_TAIL_CALL; }
void t_lib_last() { NO_TAIL_CALL; }
#else
static volatile int sink;
static std::jmp_buf target;

FN void t_rest() { usleep(REST); NO_TAIL_CALL; }

FN int t_wrapper() { return usleep(UNIT); }
FN int t_before_a_call() { return usleep(UNIT); }
FN int t_before_a_branch() { return usleep(UNIT); }
FN int t_chained() { return usleep(UNIT); }
FN int chain() { return t_chained(); }
FN int t_by_pointer(int (*function)(useconds_t)) { return function(UNIT); }
FN int t_last() { return usleep(UNIT); }
FN void t_calls_last() { t_last(); NO_TAIL_CALL; }
FN int t_compare(const void *, const void *) { usleep(UNIT); return 0; }
FN void t_sort(int *pair) { qsort(pair, 2, sizeof *pair, t_compare); }
FN int t_unseen() { return usleep(UNIT); }
FN void rest() { usleep(REST); NO_TAIL_CALL; }

FN void t_throws() { usleep(UNIT); throw 1; }
FN void t_cleans_up() { struct Guard { ~Guard() { t_lib_last(); } } guard; t_throws(); }
FN void t_jumps() { usleep(UNIT); std::longjmp(target, 1); }
FN void t_callback() { usleep(UNIT); throw 1; }
FN void t_ends_thread() { usleep(UNIT); pthread_exit(nullptr); }
FN void t_unseen_throw() { char *volatile huge = new char[~0UL >> (sink = 1)]; }

static void (*const SCENARIOS[])() = {
    [] { t_wrapper(); usleep(REST); },
    [] { t_before_a_call(); rest(); NO_TAIL_CALL; },
    [] { if (t_before_a_branch() == 0) rest(); NO_TAIL_CALL; },
    [] { sink = chain(); rest(); },
    [] { int (*volatile function)(useconds_t) = usleep; sink = t_by_pointer(function); rest(); },
    [] { t_calls_last(); rest(); },
    [] { int pair[2] = {}; t_sort(pair); t_rest(); },
    [] { int (*volatile function)() = t_unseen; function(); rest(); },
    [] { try { t_cleans_up(); } catch (int) {} rest(); t_rest(); },
    [] { if (!setjmp(target)) t_jumps(); rest(); t_rest(); },
    [] { try { t_lib_throws(); } catch (int) {} t_rest(); t_lib_last(); },
    [] { try { t_lib_each(t_callback); } catch (int) {} t_rest(); t_lib_last(); },
    [] { t_ends_thread(); },
    [] { try { t_unseen_throw(); } catch (std::bad_alloc &) {} rest(); t_rest(); },
};

FN void *t_scenario(void *scenario) { ((void (*)())scenario)(); NO_TAIL_CALL; return nullptr; }

int main() {
    pthread_t threads[sizeof SCENARIOS / sizeof *SCENARIOS], *next = threads;
    for (auto scenario : SCENARIOS) pthread_create(next++, nullptr, t_scenario, (void *)scenario);
    for (auto thread : threads) pthread_join(thread, nullptr);
    std::puts("calls t_wrapper 1\ncalls t_callback 1");
}
#endif
