/* Loads library.c again and again, calls it from several threads, and says whether the process grew. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { LOADS = 40, THREADS = 4, CALLS = 100 };
static int (*exported)(int);

static void *work(void *unused) {
    for (int i = 0; i < CALLS; i++) exported(i);
    return unused;
}

static unsigned long mapped(void) {
    unsigned long start, end, sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2) sum += end - start;
    fclose(maps);
    return sum;
}

int main(int count, char **arguments) {
    unsigned long first = 0;
    pthread_t threads[THREADS];
    /* The C library keeps the stacks of ended threads, so it gets them before anything is measured. */
    for (int load = 0; load < LOADS; load++) {
        void *library = dlopen(arguments[1], RTLD_NOW);
        if (!library) return puts(dlerror());
        exported = dlsym(library, "t_exported");
        for (int n = 0; n < THREADS; n++) pthread_create(&threads[n], NULL, work, NULL);
        for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
        dlclose(library);
        if (load == 1) first = mapped();
    }
    printf("grew by %lu\ncalls t_exported %d\n", mapped() - first, LOADS * THREADS * CALLS);
}
