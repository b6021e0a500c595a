/* Prints the room that the compiler left for a tracer at a function's entry, which a rewrite must not change. */
#include <stdio.h>

volatile int sink;
__attribute__((noinline)) int t_work(int n) { return sink += 3 * n, sink * 5; }

#ifdef XRAY
extern int __xray_patch(void), __xray_set_handler(void (*)(int, int));
static int events;
__attribute__((xray_never_instrument)) static void count_event(int function, int kind) { events++; }
#endif

int main(void) {
#ifdef XRAY
    __xray_set_handler(count_event);
    __xray_patch();
#else
    unsigned char *volatile entry = (unsigned char *)t_work;
    for (int n = -BEFORE; n < AFTER; n++) printf("%02x", entry[n]);
#endif
    for (int n = 0; n < 5; n++) t_work(n);
#ifdef XRAY
    printf("%d events", events);
#endif
    puts("\ncalls t_work 5");
}
