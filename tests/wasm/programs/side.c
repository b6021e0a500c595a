/* A side module. `run` returns 0 only if its statics are intact after the host has overwritten the heap. */
__attribute__((import_module("env"), import_name("fill_heap"))) void fill_heap(void);

static volatile int initialised = 7;
static volatile unsigned char zeroed[300];

__attribute__((export_name("run"))) int run(void) {
    fill_heap();
    int dirty = initialised - 7;
    for (unsigned i = 0; i < sizeof zeroed; i++) dirty += zeroed[i] != 0;
    return dirty;
}
