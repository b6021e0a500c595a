/* Loaded by system.c. */
static volatile int sink;
__attribute__((noinline)) static int t_hidden(int x) { sink = x; return x * 2; }
__attribute__((noinline, constructor)) static void t_loaded(void) { sink = t_hidden(3); }
int t_exported(int x) { return t_hidden(x) + sink; }
