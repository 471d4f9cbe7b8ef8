# void squared_relu(const double *x, double *y, void *scratch), for the default cluster.
# The DMA hart brings x into the scratch space, and the eight others update it there, word by word
# in turn.
    .equ COUNT, 32 * 64
    .equ HARTS, 8

    .macro barrier
    csrr    zero, 0x7C2
    .endm

    .macro copy from, to
    dmsrc   \from, zero
    dmdst   \to, zero
    li      t1, COUNT * 8
    dmcpyi  t1, t1, 0
1:  dmstati t2, 0                       # the completed id
    bltu    t2, t1, 1b
    .endm

    .text
    .globl squared_relu
squared_relu:
    csrr    t0, mhartid
    li      t1, HARTS
    beq     t0, t1, dma_hart

    li      t1, COUNT / HARTS - 1
    scfgwi  t1, 2 << 5 | 31             # every mover's bound
    li      t1, HARTS * 8
    scfgwi  t1, 6 << 5 | 31             # and stride
    slli    t0, t0, 3
    add     t0, a2, t0
    fcvt.d.w ft3, zero
    li      t1, COUNT / HARTS / 4 - 1
    barrier                             # x has arrived
    scfgwi  t0, 24 << 5 | 0             # ft0 reads
    scfgwi  t0, 28 << 5 | 1             # ft1 writes
    csrsi   0x7C0, 1
    frep.o  t1, 8, 0, 0
    .irp r, fa0, fa1, fa2, fa3
    fmax.d  \r, ft0, ft3
    .endr
    .irp r, fa0, fa1, fa2, fa3
    fmul.d  ft1, \r, \r
    .endr
    csrci   0x7C0, 1
    li      t1, 1
2:  scfgr   t0, t1                      # until mover 1 has stored its last word
    bgez    t0, 2b
    barrier                             # y is complete
    ret

dma_hart:
    copy    a0, a2
    barrier
    barrier
    copy    a2, a1
    ret
