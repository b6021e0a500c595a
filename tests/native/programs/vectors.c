/* Arguments and results in AVX and x87 registers, with hooks that overwrite them and use floating point. */
#include <fenv.h>
#include <immintrin.h>
#include <stdio.h>

#define FN __attribute__((noipa))
FN __m256d t_wide(__m256d a, __m256d b) { return a * b + a; }
FN _Complex long double t_complex(long double x) { return x + 2.0iL; }

static volatile double third = 3;
static void disturb(void) {
    third = 1 / third + 3;
    __asm__ volatile("vzeroall\n.rept 8\n fld1\n.endr\n.rept 8\n fstp %%st(0)\n.endr" ::: "memory");
}
void __cyg_profile_func_enter(void *function, void *site) { disturb(); }
void __cyg_profile_func_exit(void *function, void *site) { disturb(); }

int main(void) {
    __m256d wide = t_wide((__m256d){ 1, 2, 3, 4 }, (__m256d){ 5, 6, 7, 8 });
    _Complex long double z = t_complex(1.5L);
    printf("inexact %d\n", fetestexcept(FE_INEXACT));
    printf("%g %g %g %g %Lg %Lg\n", wide[0], wide[1], wide[2], wide[3], __real__ z, __imag__ z);
    fprintf(stderr, "disturbed %d\n", third != 3);
    puts("calls t_wide 1\ncalls t_complex 1");
}
