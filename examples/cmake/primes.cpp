// Counts the primes below 100. With any argument, prints them too.
#include <cstdio>

extern "C" int has_divisor(int n);

namespace primes {
[[gnu::noinline]] bool is_prime(int n) { return n > 1 && !has_divisor(n); }

[[gnu::noinline]] void print(int n) { std::printf("%d\n", n); }
}  // namespace primes

int main(int argc, char **) {
  int found = 0;
  for (int n = 0; n < 100; n++) {
    if (!primes::is_prime(n)) continue;
    found++;
    if (argc > 1) primes::print(n);
  }
  std::printf("%d primes\n", found);
}
