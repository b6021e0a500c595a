#include <string.h>

int is_vowel(char letter) { return letter != '\0' && strchr("aeiou", letter) != NULL; }
