#include <stdio.h>

int t_three_ways(int), t_empty(int), t_after_empty(int);

int main(void) {
    for (int n = 0; n < 4; n++) printf("%d %d %d\n", t_three_ways(n), t_empty(n), t_after_empty(n));
    puts("calls t_three_ways 4\ncalls t_empty 4\ncalls t_after_empty 4");
}
