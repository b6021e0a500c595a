/* Needs no libc. `run` overwrites a stack frame, and returns 0 only if its statics are intact. */
volatile int initialised = 7;
volatile unsigned char zeroed[4096];

__attribute__((export_name("run"))) int run(void) {
    volatile unsigned char frame[512];
    for (unsigned i = 0; i < sizeof frame; i++) frame[i] = 0xAA;
    int dirty = initialised - 7;
    for (unsigned i = 0; i < sizeof zeroed; i++) dirty += zeroed[i] != 0;
    return dirty;
}
