/* A logger that calls an instrumented function. */
#include <stdint.h>
#include <stdio.h>

#define FN __attribute__((noinline))
FN int t_helper(int x) { __asm__ volatile(""); return x + 1; }
FN int t_work(int x) { return t_helper(x) * 2; }

void by_id(uint32_t id, uintptr_t label) { fprintf(stderr, "%d %lu\n", t_helper(id) - 1, (unsigned long)label); }
void by_text(uint32_t id, uintptr_t label) { fprintf(stderr, "%d %s\n", t_helper(id) - 1, (const char *)label); }

int main(int count, char **arguments) { printf("%d\n", t_work(count)); }
