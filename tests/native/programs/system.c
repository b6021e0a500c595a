/* An ifunc resolver, signal handlers on an alternate stack, and a library that is loaded late. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define FN __attribute__((noinline))
static volatile int sink;

FN static int t_chosen(int x) { sink = x; return x + 1; }
FN static void *resolver(void) { sink = 1; return t_chosen; }
int dispatched(int) __attribute__((ifunc("resolver")));

FN void t_in_handler(void) { sink++; }
FN void t_handler(int number) { t_in_handler(); sink += number; }

int main(int count, char **arguments) {
    sigaltstack(&(stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 }, NULL);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = t_handler, .sa_flags = SA_ONSTACK }, NULL);
    for (int i = 0; i < 5; i++) raise(SIGUSR1);
    printf("%d\n", dispatched(1) + dispatched(2));
    puts("calls t_chosen 2\ncalls t_handler 5\ncalls t_in_handler 5");
    for (int round = 0; count > 1 && round < 2; round++) {
        void *library = dlopen(arguments[1], RTLD_NOW);
        if (!library) return puts(dlerror());
        printf("%d\n", ((int (*)(int))dlsym(library, "t_exported"))(round));
        dlclose(library);
    }
    if (count > 1) puts("calls t_exported 2\ncalls t_hidden 4\ncalls t_loaded 2");
}
