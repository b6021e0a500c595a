/* Without PIE, a jump table leads back to the entry, and so does a tail call. Only the second is a call. */
#include <stdio.h>

static volatile int sink;
int t_machine(const char *op);
static int (*volatile again)(const char *) = t_machine;

__attribute__((noinline)) int t_machine(const char *op) {
    for (;;) {
        switch (*op++) {
        case 0: continue;
        case 1: sink = 1; break;
        case 2: sink += 2; break;
        case 3: sink *= 3; break;
        case 4: sink -= 7; break;
        case 5: return sink;
        default: __builtin_unreachable();
        }
        return again(op);
    }
}

int main(void) { printf("%d\ncalls t_machine 4\n", t_machine("\0\1\2\0\3\5")); }
