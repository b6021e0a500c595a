/* Hooks that print each call, with the names that dladdr gives its function and its call site. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

static void show(const char *moment, void *function, void *site) {
    Dl_info own = { 0 }, caller = { 0 };
    dladdr(function, &own);
    dladdr(site, &caller);
    const char *name = own.dli_saddr == function ? own.dli_sname : "(local)";
    fprintf(stderr, "%s %s from %s\n", moment, name, caller.dli_sname ? caller.dli_sname : "(local)");
}
void __cyg_profile_func_enter(void *function, void *site) { show("enter", function, site); }
void __cyg_profile_func_exit(void *function, void *site) { show("exit", function, site); }
