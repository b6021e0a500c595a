// Counts the vowels in the file that $VERSE names.
#include <cstdio>
#include <cstdlib>

extern "C" int is_vowel(char letter);

namespace vowels {
[[gnu::noinline]] int in_word(const char *word) {
  int count = 0;
  for (; *word; word++) count += is_vowel(*word);
  return count;
}
}  // namespace vowels

int main() {
  const char *path = std::getenv("VERSE");
  std::FILE *verse = path ? std::fopen(path, "r") : nullptr;
  if (!verse) {
    std::fputs("VERSE must name a file\n", stderr);
    return 1;
  }
  int total = 0;
  for (char word[64]; std::fscanf(verse, "%63s", word) == 1;) total += vowels::in_word(word);
  std::printf("%d vowels\n", total);
}
