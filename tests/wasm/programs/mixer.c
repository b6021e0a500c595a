// Mixes its arguments into a number. It has inlined functions, loops, and code that few runs reach.

#include <stdio.h>

static inline unsigned rotate(unsigned value) {
  return value << 5 | value >> 27;
}

static inline unsigned mix(unsigned hash, const char *text) {
  for (; *text; text++) {
    hash = rotate(hash) ^ (unsigned char)*text;
  }
  return hash;
}

static inline void complain(const char *option) {
  fprintf(stderr, "unknown option %s\n", option);
}

__attribute__((noinline)) void show(unsigned hash) {
  printf("%u\n", hash);
}

int main(int count, char **arguments) {
  unsigned hash = mix(0, "seed");
  for (int n = 1; n < count; n++) {
    if (arguments[n][0] == '-') {
      complain(arguments[n]);
      return 2;
    }
    hash = mix(hash, arguments[n]);
    show(hash);
  }
  return 0;
}
