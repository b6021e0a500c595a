/* Calls the functions of awkward.s. */
#include <execinfo.h>
#include <stdio.h>

long t_call_first(long (*)(void)), t_call_second(long (*)(void)), t_passes_state(void);
int t_loop_inside(int), t_long_loop(int), t_maybe_tail(int), t_bare_returns(const char *), t_chain(void **);
int t_late_return(int), t_late_loop(int), t_sets_flags(void), t_flags_across(int);
int t_skips_lock(int *, int), t_constant(void), u_shares_tail(void), u_lends_tail(void), u_runs_on(void);

/* Where the return address is, and how many frames an unwinder finds. */
static long caller(void) {
    void *frames[16];
    return ((char *)__builtin_return_address(0) - (char *)t_call_first) * 100 + backtrace(frames, 16);
}

static int last(void) { return 9; }

int main(void) {
    void *chain[] = { t_chain, t_chain, last };
    int word = 0;
    printf("%ld %ld\n", t_call_first(caller), t_call_second(caller));
    printf("%d %d %d %d\n", t_loop_inside(5), t_long_loop(4), t_maybe_tail(0), t_maybe_tail(3));
    printf("%d %d %d\n", t_bare_returns("\0"), t_bare_returns("\3\3\1"), t_bare_returns("\3\2"));
    printf("%d %ld %x\n", t_chain(chain), t_passes_state(), t_constant());
    printf("%d\n", t_skips_lock(&word, 0) + t_skips_lock(&word, 1));
    printf("%d %d %d\n", u_shares_tail(), u_lends_tail(), u_runs_on());
    printf("%d %d %d %d\n", t_flags_across(0), t_late_return(1), t_late_loop(4), t_sets_flags());
    puts("calls t_flags_across 1\ncalls t_keeps_flags 1");
    puts("calls t_late_return 1\ncalls t_late_loop 1\ncalls t_late_flags 1\ncalls t_sets_flags 1");
    puts("calls t_call_first 1\ncalls t_call_second 1\ncalls t_loop_inside 2\ncalls t_long_loop 1");
    puts("calls t_maybe_tail 2\ncalls t_bare_returns 3\ncalls t_chain 3\ncalls t_passes_state 1");
    puts("calls t_private_state 1\ncalls t_skips_lock 2\ncalls t_constant 1");
}
