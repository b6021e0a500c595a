/* A program without a C library, and so without a thread pointer. */
__attribute__((noinline)) long t_write(const char *text, long length) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(1), "D"(1), "S"(text), "d"(length) : "rcx", "r11", "memory");
    return result;
}

void _start(void) {
    t_write("calls t_write ", 14);
    t_write("2\n", 2);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
    __builtin_trap();
}
