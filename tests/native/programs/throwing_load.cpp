// With -fnon-call-exceptions, a signal handler turns a faulting load into an exception.
#include <csignal>
#include <cstdio>

struct Cleaner {
    ~Cleaner() { std::puts("cleaned"); }
};

static void on_fault(int) { throw 0; }

__attribute__((noipa)) static void touch(int) {}

// Its range in the exception table has no call.
__attribute__((noipa)) static void alone(volatile int *nowhere) {
    try {
        *nowhere;
    } catch (int) {
        std::printf("caught 1 ");
    }
}

// Nothing in this one's table shows that the load may throw.
__attribute__((noipa)) static void between_calls(volatile int *nowhere) {
    try {
        touch(1);
        std::fflush(stderr);
        int value = *nowhere;
        std::fprintf(stderr, "%d", value);
    } catch (int) {
        std::printf("caught 2 ");
    }
}

int main() {
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    Cleaner cleaner;
    alone(nullptr);
    between_calls(nullptr);
}
