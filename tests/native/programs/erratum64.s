// An `adrp` in the last words of a page, then two loads: linkers move the second for Cortex-A53 erratum 843419.
        .text
        .balign 4096
        .globl t_patched
        .type t_patched, %function
t_patched:
        .cfi_startproc
        .rept 1022
        nop
        .endr
        adrp x0, value
        ldr x1, [sp]
        ldr x0, [x0, :lo12:value]
        add x0, x0, 1
        ret
        .cfi_endproc
        .size t_patched, . - t_patched

        .data
        .balign 8
value:  .quad 41
        .section .note.GNU-stack, "", %progbits
