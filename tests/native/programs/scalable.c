/* An argument and a result in SVE registers. */
#include <arm_sve.h>
#include <stdio.h>

__attribute__((noipa)) svint64_t t_double(svbool_t lanes, svint64_t values) { return svadd_m(lanes, values, values); }

int main(void) {
    svint64_t doubled = t_double(svwhilelt_b64(0, 7), svindex_s64(1, 1));
    printf("%ld\ncalls t_double 1\n", svaddv(svptrue_b64(), doubled));
}
