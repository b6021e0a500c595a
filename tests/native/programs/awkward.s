# Shapes that leave little room for a jump, or that the ABI does not describe. awkward.c calls them.
    .macro function name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .endm
    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm
    .text

function t_call_first       # One byte, then a call whose return address must stay.
    push %rax
    .cfi_adjust_cfa_offset 8
    call *%rdi
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
end t_call_first

function t_call_second      # Four bytes, then a call.
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call *%rdi
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    ret
end t_call_second

function t_loop_inside      # A loop's head is its third byte.
    xor %eax, %eax
1:  inc %eax
    dec %edi
    jnz 1b
    ret
end t_loop_inside

function t_long_loop        # A long branch back to the entry.
    dec %edi
    .fill 200, 1, 0x90
    jnz t_long_loop
    mov $7, %eax
    ret
end t_long_loop

function t_maybe_tail       # A conditional tail call.
    test %edi, %edi
    jnz t_loop_inside
    mov $-1, %eax
    ret
end t_maybe_tail

function t_bare_returns     # A table leads to returns with nothing around them, and back to the entry.
    lea table(%rip), %rdx
    movzbl (%rdi), %eax
    inc %rdi
    movslq (%rdx,%rax,4), %rcx
    add %rdx, %rcx
    cmp $2, %eax            # The flags stay live across the jump.
    jmp *%rcx
10: ret
11: ret
12: sete %al
    ret
end t_bare_returns
    .section .rodata
    .balign 4
table:
    .long 10b - table, 11b - table, 12b - table, t_bare_returns - table
    .text

function t_chain            # A tail call through a pointer, which may lead to this function again.
    mov (%rdi), %rax
    add $8, %rdi
    jmp *%rax
end t_chain

function t_private_state    # Its caller passes the carry flag and a value in the red zone.
    mov -16(%rsp), %rax
    adc $0, %rax
    ret
end t_private_state

function t_passes_state
    movq $40, -16(%rsp)
    stc
    jmp t_private_state
end t_passes_state

function t_late_return      # Long, so that only its opening is studied. Its end leads back into that.
    mov $3, %ecx
    .fill 20, 1, 0x90
1:  add $2, %edi
    .fill 150, 1, 0x90
    dec %ecx
    jnz 1b
    mov %edi, %eax
    ret
end t_late_return

function t_late_loop        # The same, but back to the entry, which is no call.
    .fill 150, 1, 0x90
    dec %edi
    jnz t_late_loop
    lea 7(%rdi), %eax
    ret
end t_late_loop

function t_late_flags       # Reads its caller's flags only after a jump out of the opening.
    mov $0, %eax
    jmp 1f
    .fill 150, 1, 0x90
1:  setz %al
    ret
end t_late_flags

function t_keeps_flags      # Its caller counts on that.
    lea 1(%rdi), %edx
    mov %edx, %ecx
    ret
end t_keeps_flags

function t_flags_across
    xor %eax, %eax
    call t_keeps_flags
    mov %ecx, %edx
    setz %al
    ret
end t_flags_across

function t_sets_flags
    xor %eax, %eax
    jmp t_late_flags
end t_sets_flags

function t_skips_lock       # Jumps over a prefix, as glibc does.
    test %esi, %esi
    jz 1f
    lock
1:  incl (%rdi)
    mov (%rdi), %eax
    ret
end t_skips_lock

function t_constant         # Holds data, which looks like a return.
    mov 1f(%rip), %eax
    ret
1:  .long 0xc3c3c3c3
end t_constant

function u_shares_tail      # These two have no exits of their own.
    mov $1, %eax
    jmp 20f
end u_shares_tail

function u_lends_tail
    mov $2, %eax
20: add $10, %eax
    ret
end u_lends_tail

function u_runs_on
    mov $3, %edi
end u_runs_on

function u_follows
    lea 1(%rdi), %eax
    nop
    ret
end u_follows
    .section .note.GNU-stack, "", @progbits
