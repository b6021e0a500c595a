/* Ends in the way that its argument names, having shown which descriptor and errno it starts with. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noinline)) void t_work(void) { __asm__ volatile("nop"); }

int main(int count, char **arguments) {
    printf("errno %d descriptor %d\n", errno, open("/dev/null", O_RDONLY));
    for (int i = 0; i < 3; i++) t_work();
    const char *way = count > 1 ? arguments[1] : "";
    if (!strcmp(way, "exec")) execl(arguments[0], arguments[0], "again", NULL);
    printf("calls t_work %d\n", strcmp(way, "again") ? 3 : 6);
    fflush(stdout);
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "_exit")) _exit(7);
}
