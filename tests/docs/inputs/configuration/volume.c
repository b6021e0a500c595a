static int clamp(int level) { return level < 0 ? 0 : level > 100 ? 100 : level; }

__attribute__((noinline)) int louder(int level) { return clamp(level * 2); }

int main(int argc, char **argv) { return louder(argc) - clamp(argc + 1); }
