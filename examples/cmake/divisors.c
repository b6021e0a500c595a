int has_divisor(int n) {
  for (int d = 2; d * d <= n; d++) {
    if (n % d == 0) return 1;
  }
  return 0;
}
