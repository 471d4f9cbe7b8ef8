"""Makes a kept image judge its own results, for a test bench that has no script around it.

The host turns each answer and its tolerance into a range of *keys*, so the device needs no floating
point. A key is an element's bits, with all but the sign inverted if the sign is set. As signed
integers, keys sort as floats do, and the NaNs of both signs meet where they wrap around:

    f16    -NaN ...   -inf ...   -0.0   0.0 ...  inf ...    NaN
    key    0x8000 ... 0x83FF ... 0xFFFF 0x0000   0x7C00 ... 0x7FFF

An element is right if its key less the range's first is at most the range's span, without sign.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from snitch_backend.arrays import describe, device_dtype, dtype_of, is_float, reinterpreted
from snitch_backend.comparison import Tolerance
from snitch_backend.errors import InputError
from snitch_backend.execution import Execution
from snitch_isa.image import Image, Segment, Symbol
from snitch_isa.linker import link
from snitch_isa.parser import parse_assembly
from snitch_isa.program import Align, Data, Label
from snitch_lowering.link import startup

_ENTRY = "__snitch_self_check"
_CHUNK_BYTES = 4096
"""Three of these fit in the smallest scratch space."""

# s0 is the hart's index, s2 the cycles and s4 the address of `wrong`.
_CODE = """
{entry}:
    la s4, wrong
    bnez s0, 1f
    sw a0, 0(s4); fence
1:  csrr zero, 0x7c2
    lw t0, 0(s4); bnez t0, report
    tail compare_all

report:
    fence; csrr zero, 0x7c2
    beqz s0, 1f
    csrr zero, 0x7c2                    # for good, as hart 0 does not come
1:  lw a0, 0(s4); snez a0, a0
    la a1, passed; beqz a0, 1f; la a1, failed
1:  addi a2, a1, {verdict_bytes}; li t1, 10
1:  remu t0, s2, t1; divu s2, s2, t1    # the digits go in front of the verdict
    addi t0, t0, 48; addi a1, a1, -1; sb t0, 0(a1); bnez s2, 1b
    sub a2, a2, a1
    la t0, request; sw a1, 16(t0); sw a2, 24(t0); fence
    li a1, {tohost}; sw t0, 0(a1)
    li a2, {fromhost}
1:  lw t0, 0(a2); beqz t0, 1b
    sw zero, 0(a2)
    slli a0, a0, 1; ori a0, a0, 1; sw a0, 0(a1)
1:  j 1b

# Brings s5 bytes each of the results, the first keys and the spans to a5, a6 and a7.
fetch:
    li s5, {chunk_bytes}; li a5, {tcdm}; add a6, a5, s5; add a7, a6, s5
    bleu s5, a4, 1f; mv s5, a4
1:  fence; csrr zero, 0x7c2
    li t0, {dma_hart}; bne s0, t0, 2f
    dmsrc a1, zero; dmdst a5, zero; dmcpyi zero, s5, 0
    dmsrc a2, zero; dmdst a6, zero; dmcpyi zero, s5, 0
    dmsrc a3, zero; dmdst a7, zero; dmcpyi zero, s5, 0
1:  dmstati t0, 2; bnez t0, 1b
    dmstati t1, 1; addi t1, t1, -1
1:  dmstati t0, 0; bltu t0, t1, 1b
2:  csrr zero, 0x7c2
    add a1, a1, s5; add a2, a2, s5; add a3, a3, s5; sub a4, a4, s5
    jr t6

    .data
    .balign 64
request: .dword 64, 1, 0, 0, 0, 0, 0, 0
wrong: .word 0
    .zero 10
passed: .ascii "{passed}"
    .zero 10
failed: .ascii "{failed}"
    .text
"""
_PASSED, _FAILED = " cycles; self-check PASSED", " cycles; self-check FAILED"

# Takes a4 bytes of results at a1, first keys at a2 and spans at a3. The harts take turns.
_COMPARE = """
compare_{size}:
    jal t6, fetch
    li t0, {size}; mul s6, t0, s0; j 3f
1:  add t0, a5, s6; add t1, a6, s6; add t2, a7, s6
    {test}
    sw s4, 0(s4)
2:  addi s6, s6, {step}
3:  bltu s6, s5, 1b
    bnez a4, compare_{size}
    ret
"""
_TEST_NARROW = """
    l{0} t0, 0(t0); l{0} t1, 0(t1); l{0} t2, 0(t2)
    srai t3, t0, 31; srli t3, t3, {1} + 1; xor t0, t0, t3
    sub t0, t0, t1; slli t0, t0, {1}; slli t2, t2, {1}; bleu t0, t2, 2f
"""
_TEST_WIDE = """
    lw t3, 4(t0); lw t0, 0(t0); lw t4, 4(t1); lw t1, 0(t1)
    srai t5, t3, 31; xor t0, t0, t5; srli t5, t5, 1; xor t3, t3, t5
    sltu t5, t0, t1; sub t0, t0, t1; sub t3, t3, t4; sub t3, t3, t5
    lw t4, 4(t2); lw t2, 0(t2)
    bltu t3, t4, 2f; bne t3, t4, 4f; bleu t0, t2, 2f
4:
"""
_TESTS = {
    1: _TEST_NARROW.format("b", 24),
    2: _TEST_NARROW.format("h", 16),
    4: _TEST_NARROW.format("w", 0),
    8: _TEST_WIDE,
}


class _Expected(NamedTuple):
    address: int
    values: np.ndarray
    """As they lie in memory."""
    indirect: bool = False
    """`address` holds the address of the values."""


def _flipped(bits: np.ndarray) -> np.ndarray:
    """From the bits of elements to their keys, or back."""
    signed = bits.view(f"i{bits.itemsize}")
    return np.where(signed < 0, signed ^ np.iinfo(signed.dtype).max, signed)


def key_ranges(want: np.ndarray, tolerance: Tolerance) -> tuple[np.ndarray, np.ndarray]:
    """The first key and the span of the values that `--check` accepts in place of each."""
    if not is_float(want.dtype):
        return (keys := _flipped(want)), np.zeros_like(keys)
    with np.errstate(all="ignore"):
        wanted = want.astype(np.float64)
        rtol, atol = tolerance.around(want)
        allowed = np.where(np.isfinite(wanted), atol + rtol * np.abs(wanted), 0)
        ends: list[np.ndarray] = []
        for side in -1, 1:
            end = (wanted + side * allowed).astype(want.dtype)
            end[end == 0] = side * 0.0
            rounded_out = ~np.isclose(end.astype(np.float64), wanted, rtol, atol)
            keys = _flipped(end)
            keys[rounded_out] -= side
            # The NaNs lie outwards from one infinity to the other.
            keys[np.isnan(wanted)] = _flipped(np.array([-side * np.inf], want.dtype)) - side
            ends.append(keys)
    return ends[0], ends[1] - ends[0]


def _expected(execution: Execution, answers: Mapping[str, np.ndarray]) -> Iterator[_Expected]:
    results = execution.manifest.signature.results
    dynamic = {f"out{n}": result for n, result in enumerate(results) if result.span is None}
    for name, answer in answers.items():
        buffer = execution.operands.outputs[name]
        parameter = dynamic.get(name, buffer.parameter)
        shape = parameter.shape if name in dynamic else buffer.shape
        answer = reinterpreted(answer, dtype_of(parameter))
        fits = all(n in (None, size) for n, size in zip(shape, answer.shape, strict=False))
        if not (fits and answer.ndim == len(shape) and answer.dtype == dtype_of(parameter)):
            raise InputError(f"the answer {name} must be {parameter}, not {describe(answer)}")
        values = answer.astype(device_dtype(parameter), order="C")
        if name in dynamic:
            yield _Expected(buffer.address + 4, np.array(answer.shape, np.int32))
            yield _Expected(buffer.address, values.reshape(-1), indirect=True)
        else:  # What strides skip is loaded as zeros, and must stay so.
            memory = memoryview(bytearray(buffer.size_bytes))
            buffer.view(memory)[...] = values
            yield _Expected(buffer.address, np.frombuffer(memory, values.dtype))


def self_checking(
    execution: Execution, answers: Mapping[str, np.ndarray], tolerance: Tolerance
) -> Image:
    """The execution's image, which then prints its cycles and a verdict, and exits with 0 or 1."""
    image, machine = execution.image, execution.manifest.machine
    if startup.FINISHED not in image.symbols:
        raise InputError("--self-check needs an ELF of this release; compile the model again")
    text = _CODE.format(
        entry=_ENTRY,
        passed=_PASSED + r"\n",
        failed=_FAILED + r"\n",
        verdict_bytes=len(_PASSED) + 1,
        chunk_bytes=_CHUNK_BYTES,
        tcdm=machine.tcdm_base,
        dma_hart=machine.dma_hart,
        **{name: image.symbols[name].address for name in ("tohost", "fromhost")},
    )
    for size, test in _TESTS.items():
        text += _COMPARE.format(size=size, test=test, step=size * machine.harts)
    text += "compare_all:\n"
    ranges: dict[str, np.ndarray] = {}
    for number, (address, values, indirect) in enumerate(_expected(execution, answers)):
        if values.size:
            ranges[f"first{number}"], ranges[f"span{number}"] = key_ranges(values, tolerance)
            text += f"li a1, {address}\n" + "lw a1, 0(a1)\n" * indirect
            text += f"la a2, first{number}; la a3, span{number}; li a4, {values.nbytes}\n"
            text += f"call compare_{values.itemsize}\n"
    program = parse_assembly(text + "tail report\n")
    for name, array in ranges.items():
        program.section(".data").extend([Align(64), Label(name), Data(array.tobytes())])
    dram_end = machine.dram_base + machine.dram_bytes
    if image.end + sum(array.nbytes for array in ranges.values()) > dram_end:
        raise InputError("the answers do not fit in the DRAM too; leave out --self-check")
    code, data = link(program, image.end, _ENTRY).segments
    content = code.data.ljust(data.address - code.address, b"\0") + data.data
    image = image.with_segment(Segment(".self_check", code.address, len(content), content, True))
    jump = parse_assembly(
        f"_start: lui t0, %hi({code.address}); jalr zero, %lo({code.address})(t0)"
    )
    image = image.with_bytes(image.symbols[startup.FINISHED].address, link(jump).segments[0].data)
    return image.with_symbols({_ENTRY: Symbol(code.address, code.size)})
