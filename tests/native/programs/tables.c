/* Functions whose code is named by tables, which the kernel, a signal handler and a patcher then rely on. */
#define _GNU_SOURCE
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <ucontext.h>

#ifdef __x86_64__
#define PC(context) ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]
#define LOAD "mov (%rdi),%eax\n"
#define STORE RESULT(0) "mov %eax,(%rdi)\n"
#define RESULT(n) "mov $" #n ",%eax\n"
#define NOP ".byte 0x0f,0x1f,0x44,0,0\n"
#define ARM_SEQUENCE "lea sequence(%rip),%rdx\n mov %rdx,(%rsi)\n"
#define SIGNATURE ".byte 0x0f,0xb9,0x3d\n .long 0x53053053\n"
#else
#define PC(context) ((ucontext_t *)context)->uc_mcontext.pc
#define LOAD "ldr w0,[x0]\n"
#define STORE "mov x2,x0\n" RESULT(0) "str w0,[x2]\n"
#define RESULT(n) "mov w0," #n "\n"
#define NOP "nop\n"
#define ARM_SEQUENCE "adrp x2,sequence\n add x2,x2,:lo12:sequence\n str x2,[x1]\n"
#define SIGNATURE ".inst 0xd428bc00\n"
#endif

#define FUNCTION(name, code) \
    int name(); \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ",%function\n" #name ": .cfi_startproc\n" code \
            ".cfi_endproc\n.size " #name ",.-" #name "\n.p2align 5\n");
#define TABLE(section, contents) ".pushsection " section "\n.balign 8\n" contents "\n.popsection\n"
#define READ "1:" LOAD "ret\n2:" RESULT(7) "ret\n"

FUNCTION(t_kernel_style, READ TABLE("__ex_table,\"a\"", ".long 1b-.,2b-."))
FUNCTION(t_own_section, READ TABLE("fixups,\"a\"", ".quad 1b-.,2b-."))
FUNCTION(t_plain_data, READ TABLE(".data", "pair: .quad 1b,2b"))
FUNCTION(t_labelled, "fault:" LOAD "ret\nresume:" RESULT(7) "ret\n")
FUNCTION(t_late_load, NOP NOP READ TABLE("__ex_table,\"a\"", ".long 1b-.,2b-."))
FUNCTION(t_key_first, "1:" NOP RESULT(0) "ret\n2:" RESULT(1) "ret\n" TABLE("__jump_table,\"a\"", ".long 1b-.,2b-."))
FUNCTION(t_key_later, RESULT(0) "1:" NOP RESULT(2) "ret\n2:" RESULT(1) "ret\n" TABLE("__jump_table,\"a\"", ".long 1b-.,2b-."))
FUNCTION(t_sequence, ARM_SEQUENCE "1:" STORE "2: ret\n" SIGNATURE "3:" RESULT(1) "ret\n"
         TABLE(".data", ".balign 32\nsequence: .quad 0,1b,2b-1b,3b"))

extern int __start___ex_table[], __stop___ex_table[], __start___jump_table[], __stop___jump_table[];
extern long __start_fixups[];
extern __attribute__((visibility("hidden"))) char fault[], resume[], *pair[], *sequence[];

static char *named(int *word) { return (char *)word + *word; }

static void fix_up(int signal, siginfo_t *info, void *context) {
    char *at = (char *)PC(context), *next = 0;
    for (int *entry = __start___ex_table; entry < __stop___ex_table; entry += 2)
        if (at == named(entry)) next = named(entry + 1);
    if (at == named((int *)__start_fixups)) next = named((int *)(__start_fixups + 1));
    if (at == pair[0]) next = pair[1];
    if (at == fault) next = resume;
    /* The kernel has already gone to the abort handler. qemu has no restartable sequences, so this stands in. */
    if (at == sequence[3] || (!__rseq_size && at >= sequence[1] && at < sequence[1] + (long)sequence[2])) next = sequence[3];
    if (!next) _Exit(9);
    PC(context) = (long)next;
}

static void turn_on(int *entry) {
    char *site = named(entry), *target = named(entry + 1);
    mprotect((void *)((long)site & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
#ifdef __x86_64__
    *site = 0xe9, *(int *)(site + 1) = target - site - 5;
#else
    *(int *)site = 0x14000000 | (target - site) / 4;
#endif
    __builtin___clear_cache(site, site + 8);
}

int main(void) {
    int *page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = fix_up, .sa_flags = SA_SIGINFO }, 0);
    void *spare, *slot = (char *)__builtin_thread_pointer() + __rseq_offset + offsetof(struct rseq, rseq_cs);
    int good = 3;
    for (int round = 0; round < 2; round++) {
        int *word = round ? page : &good;
        printf("%d %d %d %d ", t_kernel_style(word), t_own_section(word), t_plain_data(word), t_labelled(word));
        printf("%d ", t_late_load(word));
        printf("%d %d %d\n", t_key_first(), t_key_later(), t_sequence(word, __rseq_size ? slot : &spare));
        for (int *entry = __start___jump_table; entry < __stop___jump_table; entry += 2) turn_on(entry);
    }
}
