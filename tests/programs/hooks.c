/* Hooks for any number of threads that overwrite every register that they may, and print their calls at exit. */
#include <stdio.h>
#include <unistd.h>

static long calls;
static int errors;

static void hook(void) {
    __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
    __asm__ volatile(".irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n mov $-1, %%\\r\n.endr\n vzeroall" ::: "memory");
}
void __cyg_profile_func_enter(void *function, void *site) { hook(); }
void __cyg_profile_func_exit(void *function, void *site) { hook(); }

__attribute__((constructor)) static void keep_errors(void) { errors = dup(2); }
__attribute__((destructor)) static void summary(void) { dprintf(errors, "hooks %ld\n", calls); }
