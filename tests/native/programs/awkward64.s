// AArch64 functions whose first instruction depends on its address. awkward64.c calls them.
    .macro function name
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
    .endm
    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm
    .text

function t_literal          // Its pool holds the bits of a return.
    ldr x0, 1f
    ret
    .balign 8
1:  .quad 0xd65f03c0d65f03c0
end t_literal

function t_vector_literal
    ldr d0, 1f
    ret
    .balign 8
1:  .double 2.5
end t_vector_literal

function t_own_address
    adr x0, t_own_address
    ret
end t_own_address

function t_test_first       // Also a conditional tail call.
    tbnz x0, 0, t_own_address
    mov x0, 5
    ret
end t_test_first

function t_loop
    subs x0, x0, 1
    add x1, x1, 3
    b.ne t_loop
    mov x0, x1
    ret
end t_loop

function t_table_loop       // A table leads back to the entry.
    ldrb w1, [x0], 1
    adr x2, t_table_loop
    add x2, x2, x1, lsl 2
    br x2
    mov x0, 8
    ret
end t_table_loop

function t_chain            // A tail call through a pointer, which may lead to this function again.
    ldr x16, [x0], 8
    br x16
end t_chain
    .section .note.GNU-stack, "", %progbits
