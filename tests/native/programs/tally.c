/* Preloaded hooks for any number of threads. At exit they print each function's address, enters and exits. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

enum { SPAN = 1 << 24 };
static unsigned enters[SPAN], exits[SPAN];

/* The program headers follow the 64 bytes of the ELF header. */
static unsigned long slot(void *function) { return ((unsigned long)function - (getauxval(AT_PHDR) - 64)) % SPAN; }

void __cyg_profile_func_enter(void *function, void *site) { __atomic_add_fetch(&enters[slot(function)], 1, 0); }
void __cyg_profile_func_exit(void *function, void *site) { __atomic_add_fetch(&exits[slot(function)], 1, 0); }

/* Rust seeds its hash tables from this. With a fixed seed, two runs make the same calls. */
long getrandom(void *buffer, unsigned long size, unsigned flags) { return memset(buffer, 1, size), size; }

__attribute__((destructor)) static void summary(void) {
    for (unsigned long at = 0; at < SPAN; at++)
        if (enters[at] || exits[at]) fprintf(stderr, "%lu %u %u\n", at, enters[at], exits[at]);
}
