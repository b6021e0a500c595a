/* At -Os these functions take one to three bytes, with no padding between them. */
#include <stdio.h>

#define FN __attribute__((noipa))
FN void t_first(void) {}
FN void t_second(void) {}
FN int t_zero(void) { return 0; }
FN int t_same(int x) { return x; }
FN void t_third(void) {}
FN int t_forward(void) { return t_zero(); }

void (*volatile table[])(void) = { t_first, t_second };

int main(void) {
    void (*volatile local)(void) = t_second;
    table[0]();
    table[1]();
    local();
    t_forward();
    printf("equal %d %d %d\n", table[0] == t_first, table[1] == local, table[0] == local);
    printf("sum %d\n", t_zero() + t_same(4));
    puts("calls t_first 1\ncalls t_second 2\ncalls t_third 0\ncalls t_zero 2\ncalls t_same 1\ncalls t_forward 1");
}
