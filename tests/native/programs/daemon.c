/* Gives up what a server gives up, as its arguments say, and then works on several threads and in a child. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) long t_leaf(long x) { return 3 * x + 1; }

static void *work(void *unused) {
    for (long i = 0; i < 100000; i++) t_leaf(i);
    return unused;
}

int main(int count, char **arguments) {
    for (int n = 1; n < count; n++) {
        int failed = 0;
        if (!strcmp(arguments[n], "close")) closefrom(3);
        if (!strcmp(arguments[n], "chroot")) failed = chroot("empty");
        if (!strcmp(arguments[n], "no-files")) failed = setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 });
        if (!strcmp(arguments[n], "lock"))
            failed = setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }) || mlockall(MCL_CURRENT | MCL_FUTURE);
        if (failed) return perror(arguments[n]), 1;
    }
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&thread, &small, work, NULL)) return 2;
    work(NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) work(NULL), _exit(0);
    wait(NULL);
    work(NULL);
    puts("calls t_leaf 400000");
}
