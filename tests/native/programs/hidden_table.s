# A table among the code, as hand-written cryptography has. It starts with bytes that decode, and nothing describes it.
    .text
    .globl t_sum_table
    .type t_sum_table, @function
t_sum_table:
    .cfi_startproc
    lea .Ltable(%rip), %rdx
    mov (%rdx), %eax
    add 4(%rdx), %eax
    add 8(%rdx), %eax
    ret
    .cfi_endproc
    .size t_sum_table, .-t_sum_table
    .p2align 6
.Ltable:
    .long 0x50505050, 0x58585858, 0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5
    .section .note.GNU-stack, "", @progbits
