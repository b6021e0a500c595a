# Parts as BOLT and gcc leave them. Each t_ function takes a number and returns one.
    .macro begin name, section=.text, frame=8
    .section \section, "ax", @progbits
    .p2align 4
    .type \name, @function
\name:
    .cfi_startproc
    .cfi_def_cfa_offset \frame
    .endm

    .macro end name
    .cfi_endproc
    .size \name, .-\name
    .endm

    .macro open_frame
    push %rbx
    .cfi_def_cfa_offset 16
    mov $1000, %ebx
    .endm

    .macro return
    lea (%rdi,%rbx), %eax
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
    .endm

    .globl t_three_ways, t_empty, t_after_empty

# Only the warm part leads to the cold one, which returns.
    begin t_three_ways
    open_frame
    test $1, %edi
    jnz t_three_ways.warm
1:  return
    end t_three_ways

    begin t_three_ways.warm, .text.warm, 16
    add $4, %ebx
    test $2, %edi
    jnz t_three_ways.cold.0
    jmp 1b
    end t_three_ways.warm

    begin t_three_ways.cold.0, .text.cold, 16
    add $100000, %ebx
    return
    end t_three_ways.cold.0

# The first has a part without code, at the address of the second's part.
    begin t_empty
    open_frame
    cmp %ebx, %edi
    je t_empty.cold
    return
    end t_empty

    begin t_after_empty
    open_frame
    test $1, %edi
    jnz t_after_empty.cold
    return
    end t_after_empty

    .section .text.unlikely, "ax", @progbits
    .p2align 4
    .type t_empty.cold, @function
t_empty.cold:
    .size t_empty.cold, 0

    begin t_after_empty.cold, .text.unlikely, 16
    add $100000, %ebx
    return
    end t_after_empty.cold

    .section .note.GNU-stack, "", @progbits
