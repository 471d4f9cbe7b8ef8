# The least that stands in for snRuntime: a stack for each hart, main, and hart 0's exit code.
    .text
    .globl _start
_start:
    csrr  s0, mhartid
    li    t0, 1032
    mul   t0, t0, s0
    li    sp, 0x1001fff8
    sub   sp, sp, t0
    call  main
    bnez  s0, 2f
    slli  a0, a0, 1
    ori   a0, a0, 1
    la    t0, tohost
    sw    a0, 0(t0)
1:  j     1b
2:  csrr  zero, 0x7c2

    .data
    .globl tohost, fromhost
    .balign 64
tohost:
    .dword 0
    .balign 64
fromhost:
    .dword 0
