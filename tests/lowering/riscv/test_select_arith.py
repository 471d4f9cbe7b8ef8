"""Every integer op on every type at edge values, emulated and compared with Python's integers."""

import operator
from itertools import product

import numpy as np
import pytest

from tests.lowering.riscv.harness import run

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "index": 32, "i64": 64}


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def edges(bits):
    half = 1 << bits - 1
    values = [0, 1, -1, 7, -10, 16, bits - 1, half - 1, -half, 0x9E37_79B9_7F4A_7C15]
    values += [1 << 31, (1 << 32) - 1, 33] if bits == 64 else []
    return sorted({signed(value, bits) for value in values})


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def meanings(bits):
    """By op, its results from signed operands, or None where MLIR leaves them undefined."""

    def unsigned(function):
        return lambda a, b: function(a % 2**bits, b % 2**bits)

    def dividing(function):
        return lambda a, b: None if b == 0 or (a, b) == (-(1 << bits - 1), -1) else function(a, b)

    def shifting(function):
        return lambda a, b: function(a, b % 2**bits) if b % 2**bits < bits else None

    table = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "shli": shifting(operator.lshift),
        "shrsi": shifting(operator.rshift),
        "shrui": unsigned(shifting(operator.rshift)),
        "divsi": dividing(truncated),
        "remsi": dividing(lambda a, b: a - truncated(a, b) * b),
        "floordivsi": dividing(operator.floordiv),
        "ceildivsi": dividing(lambda a, b: -(-a // b)),
        "divui": unsigned(dividing(operator.floordiv)),
        "remui": unsigned(dividing(operator.mod)),
        "ceildivui": unsigned(dividing(lambda a, b: -(-a // b))),
        "minsi": min,
        "maxsi": max,
        "minui": unsigned(min),
        "maxui": unsigned(max),
        "mulsi_extended": lambda a, b: a * b >> bits,
        "mului_extended": unsigned(lambda a, b: a * b >> bits),
        "addui_extended": unsigned(lambda a, b: a + b >> bits),
        "cmpi eq,": operator.eq,
        "cmpi ne,": operator.ne,
    }
    for name in "lt", "le", "gt", "ge":
        table[f"cmpi s{name},"] = getattr(operator, name)
        table[f"cmpi u{name},"] = unsigned(getattr(operator, name))
    return table


def cast(name, source, source_type, result_type, op="extsi"):
    if source_type == result_type:
        return f"{name} = arith.bitcast {source} : {source_type} to {result_type}"
    if (source_type, result_type) == ("i64", "index"):  # A direct cast would saturate.
        return (
            cast(f"{name}_", source, "i64", "i32") + "\n" + cast(name, f"{name}_", "i32", "index")
        )
    if "index" in (source_type, result_type):
        op = "index_cast"
    elif BITS[source_type] > BITS[result_type]:
        op = "trunci"
    return f"{name} = arith.{op} {source} : {source_type} to {result_type}"


def check(type, operands, rows, prepare):
    """Apply every op to each pair of `operands`, for each row of two i64 in `%x` and `%y`.

    An operand is a constant, or the name of a value that `prepare` defines with its meaning.
    """
    bits = BITS[type]
    lines = [line for line, _ in prepare.values()]
    constants = sorted({x for pair in operands for x in pair if isinstance(x, int)})
    lines += [f"%c{constants.index(c)} = arith.constant {c} : {type}" for c in constants]
    ops = meanings(bits)
    if type == "index":
        del ops["addui_extended"]  # xDSL does not verify it
    cases = list(product(ops.items(), operands))
    for n, ((op, _), pair) in enumerate(cases):
        a, b = (x if isinstance(x, str) else f"%c{constants.index(x)}" for x in pair)
        gives_flag = op.startswith(("cmpi", "addui"))
        results = f"%low{n}, %r{n}" if op.endswith("extended") else f"%r{n}"
        lines += [
            f"{results} = arith.{op} {a}, {b} : {type}"
            + (", i1" if op.startswith("addui") else ""),
            cast(f"%w{n}", f"%r{n}", *(("i1", "i64", "extui") if gives_flag else (type, "i64"))),
            f"%n{n} = arith.constant {n} : index",
            f"memref.store %w{n}, %row[%n{n}] : memref<?xi64>",
        ]
    newline = "\n"
    text = f"""func.func @f(%xs: memref<?xi64>, %ys: memref<?xi64>, %out: index) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %rows = arith.constant {len(rows)} : index
      %pitch = arith.constant {8 * len(cases)} : index
      scf.for %i = %zero to %rows step %one {{
        %x = memref.load %xs[%i] : memref<?xi64>
        %y = memref.load %ys[%i] : memref<?xi64>
        %offset = arith.muli %i, %pitch : index
        %address = arith.addi %out, %offset : index
        %row = cluster.buffer_at %address : memref<?xi64>
        {newline.join(lines)}
      }}
      return
    }}"""
    xs, ys = np.array(rows, np.int64).T
    status, _, _, out = run(text, xs, ys, np.zeros((len(rows), len(cases)), np.int64))
    assert status == 0
    for row, results in zip(rows, out.tolist(), strict=True):
        for ((op, meaning), pair), result in zip(cases, results, strict=True):
            a, b = (prepare[x][1](*row) if isinstance(x, str) else x for x in pair)
            if (expected := meaning(a, b)) is not None:
                flag = op.startswith(("cmpi", "addui"))
                assert result == (expected if flag else signed(expected, bits)), (op, a, b, pair)


def truncations(type):
    def narrowed(x):
        return signed(x, BITS[type])

    return {
        "%a": (cast("%a", "%x", "i64", type), lambda x, _: narrowed(x)),
        "%b": (cast("%b", "%y", "i64", type), lambda _, y: narrowed(y)),
    }


def with_upper_bits(value, bits):
    return signed(value % 2**bits | 0x5A5A_5A5A_5A5A_5A5A << bits, 64)


@pytest.mark.parametrize("type", BITS)
def test_two_variables(type):
    values = [with_upper_bits(value, BITS[type]) for value in edges(BITS[type])]
    check(type, [("%a", "%b")], list(product(values, values)), truncations(type))


@pytest.mark.parametrize("type", ["i8", "i32", "i64"])
def test_a_variable_and_a_constant(type):
    values = edges(BITS[type])
    operands = [("%a", value) for value in values] + [(value, "%a") for value in values[::6]]
    rows = [(with_upper_bits(value, BITS[type]), 0) for value in values]
    check(type, operands, rows, truncations(type))


@pytest.mark.parametrize(
    "sources", [("extsi i32", "extsi i32"), ("extui i32", "extui i16"), ("extsi i16", "extui i32")]
)
def test_i64_of_known_range(sources):
    prepare = {}
    for index, (name, source) in enumerate(zip("ab", sources, strict=True)):
        op, type = source.split()
        text = (
            cast(f"%t{name}", "%" + "xy"[index], "i64", type)
            + "\n"
            + cast(f"%{name}", f"%t{name}", type, "i64", op)
        )

        def meaning(*row, index=index, bits=BITS[type], op=op):
            return signed(row[index], bits) if op == "extsi" else row[index] % 2**bits

        prepare[f"%{name}"] = text, meaning
    check("i64", [("%a", "%b"), ("%a", 3)], list(product(edges(32), edges(32))), prepare)


FLOAT_BITS = {
    "f64": [
        0,
        1 << 63,
        0x4008 << 48,
        0x3FE8 << 48,
        0x7FF0 << 48,
        0x4009_21FB_5444_2D18,
        1,
        0x7FEF_FFFF_FFFF_FFFF,
    ],
    "f32": [0, 1 << 31, 0x3FC0_0000, 0xFF80_0000, 1],
    "f16": [0, 0x8000, 0x3E00, 0x7C00, 1],
    "bf16": [0, 0x8000, 0x3FC0, 0xFF80, 1],
}


@pytest.mark.parametrize("compute_harts_only", [False, True])
@pytest.mark.parametrize("type", FLOAT_BITS)
def test_float_constants_and_bit_casts(type, compute_harts_only):
    patterns, bits = FLOAT_BITS[type], int(type[-2:])
    integers, floats = f"memref<?xi{bits}>", f"memref<?x{type}>"
    body = "".join(
        f"""%n{n} = arith.constant {n} : index
        %k{n} = arith.constant 0x{pattern:X} : {type}
        memref.store %k{n}, %constants[%n{n}] : {floats}
        %i{n} = memref.load %given[%n{n}] : {integers}
        %f{n} = arith.bitcast %i{n} : i{bits} to {type}
        memref.store %f{n}, %cast[%n{n}] : {floats}
        %g{n} = memref.load %cast[%n{n}] : {floats}
        %j{n} = arith.bitcast %g{n} : {type} to i{bits}
        memref.store %j{n}, %back[%n{n}] : {integers}
        """
        for n, pattern in enumerate(patterns)
    )
    text = f"""
    func.func @f(%given: {integers}, %constants: {floats}, %cast: {floats}, %back: {integers}) {{
      %hart = cluster.hart_id
      %limit = arith.constant {8 if compute_harts_only else 9} : index
      %chosen = arith.cmpi ult, %hart, %limit : index
      scf.if %chosen {{ {body} }}
      return
    }}"""
    given = np.array(patterns, f"uint{bits}")
    _, *results = run(text, given, *[np.full_like(given, 77)] * 3)
    assert [result.tolist() for result in results] == [patterns] * 4
