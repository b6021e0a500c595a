/* Calls the functions of awkward64.s. */
#include <stdio.h>

long t_literal(void), t_test_first(long), t_loop(long, long), t_table_loop(const char *), t_chain(void **);
double t_vector_literal(void);
void *t_own_address(void);

static long last(void) { return 9; }

int main(void) {
    void *chain[] = { t_chain, t_chain, last };
    printf("%lx %g %d\n", t_literal(), t_vector_literal(), t_own_address() == t_own_address);
    printf("%ld %d\n", t_test_first(0), t_test_first(1) == (long)t_own_address);
    printf("%ld %ld %ld\n", t_loop(4, 0), t_table_loop("\0\0\4"), t_chain(chain));
    puts("calls t_literal 1\ncalls t_vector_literal 1\ncalls t_own_address 2\ncalls t_test_first 2");
    puts("calls t_loop 1\ncalls t_table_loop 1\ncalls t_chain 3");
}
