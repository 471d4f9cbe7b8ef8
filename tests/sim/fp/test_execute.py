"""The FPU against exact rational arithmetic and against QEMU's soft float, inside Unicorn."""

import math
import random
from fractions import Fraction
from typing import NamedTuple

import pytest
import unicorn
from unicorn import riscv_const

from snitch_isa.instructions import BY_MNEMONIC, INSTRUCTIONS
from snitch_sim.fp.operation import operation_of
from snitch_sim.models import execute
from tests.support.assembly import encode

ONES = (1 << 64) - 1
NX, UF, OF, DZ, NV = 1, 2, 4, 8, 16
RNE, RTZ, RDN, RUP, RMM = range(5)
FPU_ROWS = [
    row
    for row in INSTRUCTIONS
    if row.unit in ("fma", "fcmp", "fconv", "fdot", "fdiv") and row.extension != "Xfvecint"
]


class Format(NamedTuple):
    letter: str
    fmode: int
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def sign(self):
        return 1 << self.bits - 1

    @property
    def infinity(self):
        return self.sign - (1 << self.fraction_bits)

    def box(self, bits):
        return ONES << self.bits & ONES | bits

    def value(self, bits):
        field, fraction = divmod(bits % self.sign, 1 << self.fraction_bits)
        significand = fraction + (bool(field) << self.fraction_bits)
        exponent = max(field, 1) - (1 << self.exponent_bits - 1) + 1 - self.fraction_bits
        return (-1 if bits & self.sign else 1) * significand * Fraction(2) ** exponent

    def round(self, exact, mode):
        """By bisection over the bit patterns, which are ordered like their values."""
        size, sign = abs(exact), self.sign * (exact < 0)
        below, above = 0, self.infinity
        while above - below > 1:
            middle = (below + above) // 2
            below, above = (middle, above) if self.value(middle) <= size else (below, middle)
        if self.value(below) == size:
            return sign | below, 0
        excess = 2 * size - self.value(below) - self.value(above)
        up = {
            RNE: excess > 0 or (excess == 0 and below % 2),
            RMM: excess >= 0,
            RTZ: False,
            RDN: exact < 0,
            RUP: exact > 0,
        }[mode]
        bits = above if up else below
        overflow = bits == self.infinity or size >= self.value(self.infinity)
        return sign | bits, NX | OF * overflow | UF * (bits < 1 << self.fraction_bits)

    def finite(self, rng):
        """Often at an end of the range, near one, or with few bits set, so that ties occur."""
        top = (1 << self.exponent_bits) - 2
        near_one = top // 2 + rng.randint(-3, 3)
        field = rng.choice((0, 1, top, near_one, near_one, near_one, rng.randint(0, top)))
        full = (1 << self.fraction_bits) - 1
        some = rng.randint(0, full)
        fraction = rng.choice((0, 1, full, some, some, some << rng.randrange(self.bits) & full))
        return rng.choice((0, self.sign)) | field << self.fraction_bits | fraction

    def anything(self, rng):
        special = self.infinity | rng.choice((0, 0, 1, 1 << self.fraction_bits - 1))
        return special | rng.choice((0, self.sign)) if rng.random() < 0.15 else self.finite(rng)

    def packed(self, lanes):
        return sum(lane << self.bits * index for index, lane in enumerate(lanes))


F64, F32 = Format("d", 0, 11, 52), Format("s", 0, 8, 23)
F16, BF16 = Format("h", 0, 5, 10), Format("h", 3, 8, 7)
E5M2, E4M3 = Format("b", 0, 5, 2), Format("b", 3, 4, 3)
FORMATS = (F64, F32, F16, BF16, E5M2, E4M3)


def run(mnemonic, a=0, b=0, c=0, mode=RNE, fmode=0):
    return execute(operation_of(mnemonic), a, b, c, mode, fmode)


@pytest.mark.parametrize("f", FORMATS)
def test_arithmetic_is_the_exact_result_rounded_once(f):
    rng = random.Random(f.bits)
    formulas = {
        "fadd": lambda a, b, c: a + b,
        "fsub": lambda a, b, c: a - b,
        "fmul": lambda a, b, c: a * b,
        "fmadd": lambda a, b, c: a * b + c,
        "fmsub": lambda a, b, c: a * b - c,
        "fnmsub": lambda a, b, c: c - a * b,
        "fnmadd": lambda a, b, c: -c - a * b,
        "fdiv": lambda a, b, c: b and a / b,
    }
    for _ in range(600):
        name, mode = rng.choice(list(formulas)), rng.choice((RNE, rng.randrange(5)))
        operands = [f.finite(rng) for _ in range(3)]
        if exact := formulas[name](*map(f.value, operands)):
            bits, flags = f.round(exact, mode)
            got = run(f"{name}.{f.letter}", *map(f.box, operands), mode, f.fmode)
            assert got == (f.box(bits), flags), (name, operands, mode)


@pytest.mark.parametrize("to", FORMATS)
def test_conversions_round_once(to):
    rng = random.Random(to.bits)
    for _ in range(400):
        of, mode = rng.choice(FORMATS), rng.randrange(5)
        mnemonic, a = f"fcvt.{to.letter}.{of.letter}", of.finite(rng)
        if mnemonic in BY_MNEMONIC and of.value(a):
            bits, flags = to.round(of.value(a), mode)
            got = run(mnemonic, of.box(a), mode=mode, fmode=of.fmode & 2 | to.fmode & 1)
            assert got == (to.box(bits), flags), (mnemonic, a, mode)


@pytest.mark.parametrize(
    ("mnemonic", "of", "to"),
    [
        ("vfsum.s", F32, F32),
        ("vfnsum.h", BF16, BF16),
        ("vfsum.b", E5M2, E5M2),
        ("vfsumex.s.h", F16, F32),
        ("vfdotpex.s.h", F16, F32),
        ("vfndotpex.s.h", BF16, F32),
        ("vfdotpex.h.b", E4M3, F16),
    ],
)
def test_three_term_sums_round_once(mnemonic, of, to):
    rng = random.Random(mnemonic)
    for _ in range(200):
        a, b = ([of.finite(rng) for _ in range(64 // of.bits)] for _ in "ab")
        c, mode = [to.finite(rng) for _ in range(64 // to.bits)], rng.randrange(5)
        fmode = of.fmode & 2 | to.fmode & 1
        got, _ = run(mnemonic, of.packed(a), of.packed(b), to.packed(c), mode, fmode)
        factors = map(of.value, b) if "dot" in mnemonic else [1] * len(a)
        sign = -1 if mnemonic.startswith("vfn") else 1
        terms = [sign * of.value(x) * factor for x, factor in zip(a, factors, strict=True)]
        for lane in range(len(a) // 2):
            if exact := terms[2 * lane] + terms[2 * lane + 1] + to.value(c[lane]):
                assert got >> lane * to.bits & 2 * to.sign - 1 == to.round(exact, mode)[0]
        assert of != to or got >> 32 == 0xFFFF_FFFF


@pytest.mark.parametrize("f", FORMATS[1:])
def test_each_lane_is_the_scalar_instruction(f):
    rng = random.Random(f.bits)
    names = {"mac": "madd", "mre": "nmsub"}
    names |= {n: n for n in ("add", "sub", "mul", "div", "min", "max", "sgnj", "sgnjn", "sgnjx")}
    names |= {n: n for n in ("eq", "lt", "le")}
    for _ in range(400):
        name, mode, replicate = rng.choice(list(names)), rng.randrange(5), rng.random() < 0.3
        a, b, c = ([f.anything(rng) for _ in range(64 // f.bits)] for _ in "abc")
        mnemonic = f"vf{name}{'.r' * replicate}.{f.letter}"
        got = run(mnemonic, *map(f.packed, (a, b, c)), mode, f.fmode)
        expected = raised = 0
        for lane in range(len(a)):
            operands = map(f.box, (a[lane], b[0 if replicate else lane], c[lane]))
            bits, flags = run(f"f{names[name]}.{f.letter}", *operands, mode, f.fmode)
            step = 1 if name in ("eq", "lt", "le") else f.bits
            expected |= bits % (1 << f.bits) << lane * step
            raised |= flags
        assert got == (expected, raised), mnemonic


def qemu_runner(row):
    """Runs `row` on f1, f2, f3 or x1 into f4 or x4, with the rounding mode in `frm`."""
    numbers = {"frs1": 1, "frs2": 2, "frs3": 3, "rs1": 1, "frd": 4, "rd": 4, "rm": 7, "rm_exact": 0}
    words = [
        encode(BY_MNEMONIC["csrrw"], (0, 3, 5)),
        encode(row, [numbers[name] for name in row.fields]),
        encode(BY_MNEMONIC["csrrs"], (5, 1, 0)),
    ]
    engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    engine.ctl_set_tcg_buffer_size(1 << 22)
    engine.mem_map(0, 4096)
    engine.mem_write(0, b"".join(word.to_bytes(4, "little") for word in words))
    engine.reg_write(riscv_const.UC_RISCV_REG_MSTATUS, 0x6000)
    x0, f0 = riscv_const.UC_RISCV_REG_X0, riscv_const.UC_RISCV_REG_F0

    def step(operands, mode):
        for number, value in enumerate(operands, 1):
            engine.reg_write(f0 + number, value)
        engine.reg_write(x0 + 1, operands[0] & 0xFFFF_FFFF)
        engine.reg_write(x0 + 5, mode << 5)
        engine.emu_start(0, 12)
        return engine.reg_read((f0 if "frd" in row.fields else x0) + 4), engine.reg_read(x0 + 5)

    return step


@pytest.mark.parametrize(
    "row", [row for row in FPU_ROWS if row.extension in ("F", "D")], ids=lambda row: row.mnemonic
)
def test_standard_instructions_agree_with_qemu(row):
    rng, qemu = random.Random(row.mnemonic), qemu_runner(row)
    letters = [part for part in row.mnemonic.split(".") if part in ("s", "d")] or ["s"]
    to, of = ({"s": F32, "d": F64}[letters[index]] for index in (0, -1))
    for _ in range(150):
        operands, mode = [of.anything(rng) for _ in range(3)], rng.randrange(5)
        if row.mnemonic.startswith("fcvt.w") and rng.random() < 0.5:
            exact = rng.choice((-1, 1)) * (
                2 ** rng.randint(30, 32) + Fraction(rng.randint(-6, 6), 4)
            )
            operands[0] = of.round(exact, RNE)[0]
        differs_on_purpose = (of != to and operands[0] % of.sign == of.infinity) or (
            row.mnemonic.startswith("fcvt.w.") and -(2**31) - 1 < of.value(operands[0]) <= -(2**31)
        )
        # Unicorn's QEMU predates the rule that a number wins over a signalling NaN.
        if row.mnemonic.startswith(("fmin", "fmax")):
            operands = [of.infinity if x % of.sign == of.infinity | 1 else x for x in operands]
        # Nor does it find infinity times zero invalid when the addend is a NaN, as RISC-V does.
        if "frs3" in row.fields and {x % of.sign for x in operands[:2]} == {0, of.infinity}:
            operands[2] = of.finite(rng)
        if differs_on_purpose:
            continue
        bits, flags = run(row.mnemonic, *map(of.box, operands), mode)
        expected, expected_flags = qemu(operands, mode)
        width = 1 << (to.bits if "frd" in row.fields else 32)
        if bits % to.sign == 1 << to.fraction_bits:
            expected_flags &= ~UF
        assert (bits % width, flags) == (expected % width, expected_flags), (operands, mode)


def test_host_and_soft_float_agree():
    """Rounding away from zero never uses the host, and differs from nearest-even only on ties."""
    rng, compared = random.Random(0), 0
    for f in (F32, F64):
        for _ in range(10_000):
            operands = [f.box(f.anything(rng)) for _ in range(3)]
            even, away = (run(f"fmadd.{f.letter}", *operands, mode) for mode in (RNE, RMM))
            compared += even[0] == away[0]
            assert even == away or (even[0] + 1 == away[0] and even[0] % 2 == 0), operands
    assert compared > 15_000


def test_square_root_in_f16():
    for bits in range(1, F16.infinity, 7):
        root = F16.round(Fraction(math.sqrt(F16.value(bits))), RNE) if bits % 50 == 1 else None
        got = run("fsqrt.h", F16.box(bits), mode=RTZ)[0] & 0xFFFF
        assert F16.value(got) ** 2 <= F16.value(bits) < F16.value(got + 1) ** 2
        assert root is None or run("fsqrt.h", F16.box(bits))[0] == F16.box(root[0])


@pytest.mark.parametrize(
    ("mnemonic", "operands", "mode", "expected"),
    [
        ("fadd.s", (0x3F80_0000, F32.box(0)), RNE, (F32.box(0x7FC0_0000), 0)),
        ("fmadd.d", (0, F64.infinity, 0x7FF8 << 48), RNE, (0x7FF8 << 48, NV)),
        ("fmv.x.h", (0x1234_8001,), RNE, (0xFFFF_8001, 0)),
        ("fmin.s", (F32.box(0x7F80_0001), F32.box(5)), RNE, (F32.box(5), NV)),
        ("fmul.d", (0x000F_FFFF_FFFF_FFFF, 0x3FF0_0000_0000_0001), RNE, (1 << 52, NX)),
        ("fcvt.s.d", (F64.infinity,), RTZ, (F32.box(0x7F7F_FFFF), NX)),
        ("fcvt.w.s", (F32.box(0xCF00_0000),), RTZ, (0x8000_0000, NV)),
        ("fcvt.h.w", (100_000,), RNE, (F16.box(0x7C00), NV | NX)),
        ("vfcpka.s.s", (0xFF80_0001, 0x3F80_0000), RNE, (0x3F80_0000_7FC0_0000, NV)),
        ("vfcpkb.h.s", (0x3F80_0000, 0x4000_0000, 0x1234), RNE, (0x4000_3C00_0000_1234, 0)),
        ("vfcvtu.s.h", (0x4000_3C00_0000_0000,), RNE, (0x4000_0000_3F80_0000, 0)),
        ("vfcvt.h.s", (0x4000_0000_3F80_0000,), RNE, (0xFFFF_FFFF_4000_3C00, 0)),
        ("vfge.s", (0x7FC0_0000_0000_0001, 0), RNE, (0b01, NV)),
        ("flt.d.copift", (0, 1), RNE, (1, 0)),
        ("fcvt.d.w.copift", (0x1234_FFFF_FFFF,), RNE, (0xBFF0 << 48, 0)),
    ],
)
def test_what_is_particular_to_snitch(mnemonic, operands, mode, expected):
    assert run(mnemonic, *operands, mode=mode) == expected


def test_no_two_instructions_share_an_operation():
    operations = {operation_of(row.mnemonic) for row in FPU_ROWS}
    assert len(operations) == len([row for row in FPU_ROWS if row.extension != "Xcopift"])
