"""The code around the function in an executable (docs/hardware.md#boot-and-exit).

Every hart starts here, and those of other clusters than the machine's go to sleep. The harness has
filled two tables: the function's arguments, and the copies that make operands resident. A hart has
its index in s0 and, if there are several clusters, its cluster's number in s5 and that
cluster's distance from the first in s4.
"""

from xdsl.dialects.builtin import bf16, f8E4M3, f8E5M2, f16, f32, f64, i32, i64

from snitch_isa.machine import Machine
from snitch_isa.program import Align, Item, Label, Op, Operand, Program, Ref, Zeros
from snitch_lowering.link.clusters import (
    GATHERED,
    SHARED_WORDS,
    find_cluster,
    gather,
    start_together,
)
from snitch_lowering.link.data import UNINITIALIZED
from snitch_lowering.link.manifest import Manifest, slot_type, slots
from snitch_lowering.riscv.abi import argument_places
from snitch_lowering.riscv.registers import FIRST_FLOAT, StackSlot

ENTRY = "_start"
CYCLES = "cycles"
ARGUMENTS = "__snitch_arguments"
"""Eight bytes for each argument of the function."""
COPIES = "__snitch_copies"
"""Three words for each resident operand: its DRAM address, its TCDM address and its size."""
CALL = "__snitch_call"
RETURN = "__snitch_return"
FINISHED = "__snitch_finished"
"""Two instructions that a far jump can replace. Every hart of the first cluster comes here with its
index in s0, and hart 0 with the status in a0 and the count in s2."""

SLOT_BYTES = 8
COPY_BYTES = 12
TRAP_EXIT_CODE = 1 << 24
"""Plus `mcause`. Smaller exit codes are the numbers of checks."""

_BARRIER = Op("csrr", ("zero", 0x7C2), "barrier")
_DMA_COMPLETED_ID = 0
_PASSED_AS = {str(each): each for each in (f64, f32, f16, bf16, f8E5M2, f8E4M3, i64)}


def _op(mnemonic: str, *operands: Operand) -> Op:
    return Op(mnemonic, operands)


def _stacks(program: Program, manifest: Manifest, frame_bytes: int) -> list[Item]:
    """Code that points sp below a frame on this hart's stack, and leaves their distance in s3.

    The stacks are where snRuntime has them or, if hundreds of arguments outgrow those, in DRAM.
    """
    machine, needed = manifest.machine, frame_bytes + manifest.stack_bytes
    moved: list[Item] = []
    if needed <= machine.stack_bytes:
        moved = [_op("add", "sp", "sp", "s4")]
        stride = machine.stack_stride_bytes
        first = _op("li", "sp", machine.tcdm_base + machine.tcdm_bytes - 16 - frame_bytes)
    else:
        stride = needed + -needed % 16
        size = machine.clusters * machine.harts * stride
        moved = [_op("li", "t0", machine.harts * stride), _op("mul", "t0", "t0", "s5")]
        moved.append(_op("sub", "sp", "sp", "t0"))
        stacks = Align(16), Label("__snitch_stacks"), Zeros(size)
        program.section(UNINITIALIZED, "bss").extend(stacks)
        first = _op("la", "sp", Ref("__snitch_stacks", size - frame_bytes))
    return [
        first,
        *moved * (machine.clusters > 1),
        _op("li", "s3", stride),
        _op("mul", "t0", "s3", "s0"),
        _op("sub", "sp", "sp", "t0"),
    ]


def _copies(machine: Machine, count: int, inward: bool) -> list[Item]:
    """The DMA hart copies every resident operand one way, and waits until it is done."""
    if count == 0:
        return []
    loop, wait, done = (f".Lstart.{name}.{int(inward)}" for name in ("copy", "wait", "copied"))
    source, destination = ("t3", "t4") if inward else ("t4", "t3")
    return [
        _op("li", "t0", machine.dma_hart),
        _op("bne", "s0", "t0", Ref(done)),
        *[_op("bnez", "s5", Ref(done))] * (machine.clusters > 1),
        _op("la", "t1", Ref(COPIES)),
        _op("la", "t2", Ref(COPIES, count * COPY_BYTES)),
        Label(loop),
        _op("lw", "t3", 0, "t1"),
        _op("lw", "t4", 4, "t1"),
        _op("lw", "t5", 8, "t1"),
        _op("dmsrc", source, "zero"),
        _op("dmdst", destination, "zero"),
        _op("dmcpyi", "t0", "t5", 0),
        Label(wait),
        _op("dmstati", "t3", _DMA_COMPLETED_ID),
        _op("bltu", "t3", "t0", Ref(wait)),
        _op("addi", "t1", "t1", COPY_BYTES),
        _op("bne", "t1", "t2", Ref(loop)),
        Label(done),
        _BARRIER,
    ]


def _load_arguments(types: list[str], machine: Machine) -> tuple[list[Item], int]:
    """Code that moves the table to the places of ilp32d, and the stack bytes that those take.

    The last argument is the first cluster's scratch space, and each cluster takes its own.
    """
    items: list[Item] = [_op("la", "t1", Ref(ARGUMENTS))]
    stack_bytes = 0
    passed = [_PASSED_AS.get(type, i32) for type in types]
    for count, (type, places) in enumerate(zip(types, argument_places(passed), strict=True), 1):
        is_moved = count == len(types) and machine.clusters > 1
        for word, place in enumerate(places):
            if isinstance(place, StackSlot):
                assert place.offset is not None
                items += [_op("lw", "t0", 4 * word, "t1"), _op("li", "t2", place.offset)]
                items += [_op("add", "t0", "t0", "s4")] * is_moved
                items += [_op("add", "t2", "t2", "sp"), _op("sw", "t0", 0, "t2")]
                stack_bytes = max(stack_bytes, place.offset + 4)
            else:
                assert place.register is not None
                # The DMA hart has no `flh`, so the table holds 16-bit floats NaN-boxed.
                load = "lw" if not place.is_float else "fld" if type == "f64" else "flw"
                items.append(_op(load, place.register % FIRST_FLOAT, 4 * word, "t1"))
                items += [_op("add", place.register, place.register, "s4")] * is_moved
        items.append(_op("addi", "t1", "t1", SLOT_BYTES))
    return items, stack_bytes


def _timed_call(symbol: str) -> list[Item]:
    """One cache line, so that the count holds no miss of the start-up code's own.

    The barrier keeps any hart from starting before the clock does.
    """
    return [
        _op("fence"),
        Align(Machine.icache_line_bytes),
        _BARRIER,
        Label(CALL),
        _op("csrr", "s1", "mcycle"),
        _op("jal", "ra", Ref(symbol)),
        Label(RETURN),
        _op("csrr", "s2", "mcycle"),
        _op("sub", "s2", "s2", "s1"),
        _op("sw", "s2", 0, "sp"),
        _op("sw", "a0", 4, "sp"),
        _op("fence"),
        _BARRIER,
    ]


def _finish(machine: Machine) -> list[Item]:
    """Hart 0 publishes the slowest hart's count, and exits with the highest status."""
    several = machine.clusters > 1
    return [
        _op("bnez", "s0", Ref(GATHERED if several else FINISHED)),
        _op("li", "t1", machine.harts - 1),
        Label(".Lstart.next"),
        _op("sub", "sp", "sp", "s3"),
        _op("lw", "t2", 0, "sp"),
        _op("lw", "t3", 4, "sp"),
        _op("bgeu", "s2", "t2", Ref(".Lstart.faster")),
        _op("mv", "s2", "t2"),
        Label(".Lstart.faster"),
        _op("bgeu", "a0", "t3", Ref(".Lstart.lower")),
        _op("mv", "a0", "t3"),
        Label(".Lstart.lower"),
        _op("addi", "t1", "t1", -1),
        _op("bnez", "t1", Ref(".Lstart.next")),
        *(
            gather(machine, CYCLES, ".Lstart.other_cluster")
            if several
            else [_op("la", "t0", Ref(CYCLES)), _op("sw", "s2", 0, "t0"), _op("fence")]
        ),
        Label(FINISHED),
        _op("bnez", "s0", Ref(".Lstart.park")),
        _op("nop"),
        Label(".Lstart.exit"),
        _op("slli", "a0", "a0", 1),
        _op("ori", "a0", "a0", 1),
        _op("la", "t0", Ref("tohost")),
        _op("sw", "a0", 0, "t0"),
        Label(".Lstart.spin"),
        _op("j", Ref(".Lstart.spin")),
        Label(".Lstart.park"),
        _BARRIER,
        # The boot ROM's handler would restart the hart, which looks like a hang.
        Label("__snitch_trap"),
        _op("csrr", "a0", "mcause"),
        _op("li", "t0", TRAP_EXIT_CODE),
        _op("or", "a0", "a0", "t0"),
        _op("j", Ref(".Lstart.exit")),
        Label(".Lstart.other_cluster"),
        _op("csrw", "mie", "zero"),
        _op("wfi"),
        _op("j", Ref(".Lstart.other_cluster")),
    ]


def _resident_count(manifest: Manifest) -> int:
    if manifest.resident_bytes is None:
        return 0
    arguments, results = manifest.signature.arguments, manifest.signature.results
    operands = (*arguments, *(result for result in results if result.span is not None))
    return sum(parameter.kind != "scalar" for parameter in operands)


def add_startup(program: Program, manifest: Manifest) -> None:
    machine, signature = manifest.machine, manifest.signature
    types = [slot_type(signature, slot) for slot in slots(signature)]
    load_arguments, argument_bytes = _load_arguments(types, machine)
    frame_bytes = max(8, argument_bytes + -argument_bytes % 8)
    copies = _resident_count(manifest)
    program.section(".text").extend(
        [
            Label(ENTRY),
            _op("la", "t0", Ref("__snitch_trap")),
            _op("csrw", "mtvec", "t0"),
            _op("csrr", "s0", "mhartid"),
            _op("addi", "s0", "s0", -machine.first_hart_id),
            _op("sltiu", "t0", "s0", machine.clusters * machine.harts),
            _op("beqz", "t0", Ref(".Lstart.other_cluster")),
            *find_cluster(machine),
            *_stacks(program, manifest, frame_bytes),
            *_copies(machine, copies, inward=True),
            *load_arguments,
            *start_together(machine),
            *_timed_call(manifest.symbol),
            *_copies(machine, copies, inward=False),
            *_finish(machine),
        ]
    )
    tables = {
        "tohost": 8,
        "fromhost": 8,
        CYCLES: 4,
        ARGUMENTS: len(types) * SLOT_BYTES,
        COPIES: copies * COPY_BYTES,
    }
    for name, size in tables.items():
        program.section(".data").extend([Align(64), Label(name, size), Zeros(size)])
    if machine.clusters > 1:
        program.section(".data").extend(SHARED_WORDS)
    program.exported |= {ENTRY, *tables}
