"""Random sums and maps on 8-bit and 16-bit types, whose results have one right bit pattern.

Integers cover their type's range. So do the floats of a map, NaNs included. Those of a sum are
small integers, so that its order does not matter.
"""

from math import prod

import ml_dtypes
import numpy as np

from tests.fuzz.cases import Case
from tests.fuzz.knowledge import Known

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "i8": np.int8,
    "i32": np.int32,
}
_FLOATS = list(DTYPES)[:5]
_SUMS = [
    *[("i8", "i32")] * 4,
    *(("f16", "f32"), ("bf16", "f32"), ("f16", "f16"), ("bf16", "bf16")),
    *(("f8E5M2", "f16"), ("f8E4M3", "f16"), ("f8E5M2", "f32")),
]
_FORMS = {
    "product": ("m, k", "k, n", "m, n"),
    "transposed": ("m, k", "n, k", "m, n"),
    "vector": ("m, k", "k", "m"),
    "batched": ("c, m, k", "c, k, n", "c, m, n"),
    "convolution": ("c, h + r, w + s", "n, c, r, s", "n, h, w"),
    "channels last": ("h + r, w + s, c", "r, s, c, n", "h, w, n"),
    "depthwise": ("h + r, w + s, n", "r, s, n", "h, w, n"),
}
_MOST = {"m": 24, "n": 36, "k": 150, "c": 8, "h": 7, "w": 9, "r": 3, "s": 3}


def _type(shape, element):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def _bits(element):
    return 8 * np.dtype(DTYPES[element]).itemsize


def any_bits(random, shape, element):
    """NaNs are made canonical, since no op promises to keep their bits."""
    values = np.frombuffer(random.bytes(prod(shape) * _bits(element) // 8), DTYPES[element])
    if element in _FLOATS:
        with np.errstate(all="ignore"):
            values = np.where(np.isnan(values), DTYPES[element](np.nan), values)
    return values.reshape(shape).astype(DTYPES[element])


def function(loops, operands, result, body, constant=None):
    """One generic. Operands are (array, element, indices); the result starts as zeros.

    A loop that the result lacks is a reduction. The operand at `constant` is put into the text.
    """
    shape, element, indices = result
    lines, parameters, types = [], [], []
    for n, (array, of, _) in enumerate(operands):
        types.append(_type(array.shape, of))
        if n == constant:
            lines.append(f'%a{n} = arith.constant dense<"0x{array.tobytes().hex()}"> : {types[n]}')
        else:
            parameters.append(f"%a{n}: {types[n]}")
    rows = [*(operand[2] for operand in operands), indices]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({row})>" for row in rows)
    kinds = ", ".join('"parallel"' if loop in indices else '"reduction"' for loop in loops)
    names = ", ".join(f"%a{n}" for n in range(len(operands)))
    scalars = "".join(f"%x{n}: {operand[1]}, " for n, operand in enumerate(operands))
    out, newline = _type(shape, element), "\n    "
    return f"""func.func @main({", ".join(parameters)}) -> {out} {{
  {newline.join(lines)}
  %zeros = arith.constant dense<{"0.0" if element in _FLOATS else 0}> : {out}
  %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({names} : {", ".join(types)}) outs(%zeros : {out}) {{
  ^bb0({scalars}%sum: {element}):
    {newline.join(body)}
    linalg.yield %r : {element}
  }} -> {out}
  return %y : {out}
}}
"""


def integer_products(signs, zero_points=(0, 0)):
    """The body of a sum of products of bytes. Each of `signs` is `s` or `u`."""
    body = []
    for n, (sign, zero) in enumerate(zip(signs, zero_points, strict=True)):
        body += (
            f"%w{n} = arith.ext{sign}i %x{n} : i8 to i32",
            f"%z{n} = arith.constant {zero} : i32",
        )
        body.append(f"%f{n} = arith.subi %w{n}, %z{n} : i32")
    return [*body, "%p = arith.muli %f0, %f1 : i32", "%r = arith.addi %sum, %p : i32"]


def _converted(name, value, source, target):
    """Types of one width meet by way of f32, which holds both exactly."""
    if _bits(source) == _bits(target) != 32 and source != target:
        wide = _converted(f"{name}_wide", value, source, "f32")
        return wide + _converted(name, f"{name}_wide", "f32", target)
    op = "bitcast" if source == target else "extf" if _bits(source) < _bits(target) else "truncf"
    return [f"{name} = arith.{op} {value} : {source} to {target}"]


def _sum(c, random):
    form, (element, wide) = _FORMS[c.pick(_FORMS)], c.pick(_SUMS)
    loops = list(dict.fromkeys(letter for row in form[::-1] for letter in row if letter.isalpha()))
    sizes = {loop: c.between(1, _MOST[loop]) for loop in loops}
    sizes |= {d: n - n % 8 for d, n in sizes.items() if n >= 8 and c.chance(50)}
    *shapes, shape = (
        [sum(sizes[d] - 1 for d in index.split(" + ")) + 1 for index in row.split(", ")]
        for row in form
    )
    if element == "i8":
        signs = c.pick(["ss", "us", "uu"])
        zeros = [c.chance(40) * (c.below(256) - 128 * (sign == "s")) for sign in signs]
        arrays, body = [any_bits(random, s, "i8") for s in shapes], integer_products(signs, zeros)
        if c.chance(15):
            arrays = [np.full_like(array, c.pick([-128, -1, 127])) for array in arrays]
    else:
        terms = prod(n for loop, n in sizes.items() if loop not in form[2])
        most = min(4, int((2 ** (ml_dtypes.finfo(DTYPES[wide]).nmant + 1) / terms) ** 0.5))
        arrays = [random.integers(-most, most + 1, s).astype(DTYPES[element]) for s in shapes]
        body = [line for n in "01" for line in _converted(f"%f{n}", f"%x{n}", element, wide)]
        body += (f"%p = arith.mulf %f0, %f1 : {wide}", f"%r = arith.addf %sum, %p : {wide}")
    operands = [(array, element, row) for array, row in zip(arrays, form, strict=False)]
    constant = 1 if c.chance(50) else None
    text = function(loops, operands, (shape, wide, form[2]), body, constant)
    return Case(text, arrays[:constant], known={"out0": Known(signed_zero=False)})


def _map(c, random):
    shape = c.pick(
        [[c.between(1, 600)], [c.between(1, 20), c.between(1, 40)], [8, 8 * c.between(1, 9)]]
    )
    loops, inner, result = ["i", "j"][: len(shape)], c.pick(_FLOATS), c.pick(_FLOATS)
    elements = [inner if c.chance(70) else c.pick(_FLOATS) for _ in "01"]
    rows = ", ".join(loops), ", ".join(loops[-1:] if c.chance(30) else loops)
    shapes = shape, shape[-len(rows[1].split(", ")) :]
    arrays = [any_bits(random, *pair) for pair in zip(shapes, elements, strict=True)]
    body = [line for n in (0, 1) for line in _converted(f"%f{n}", f"%x{n}", elements[n], inner)]
    op = c.pick(["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "select", "sqrt", "exp"])
    if op == "select":
        body.append(f"%c = arith.cmpf {c.pick(['olt', 'uge', 'oeq'])}, %f0, %f1 : {inner}")
        body.append(f"%v = arith.select %c, %f0, %f1 : {inner}")
    elif op in ("sqrt", "exp"):
        body.append(f"%v = math.{op} %f0 : {inner}")
    else:
        body.append(f"%v = arith.{op} %f0, %f1 : {inner}")
    result = inner if op == "exp" or c.chance(50) else result
    body += _converted("%r", "%v", inner, result)
    operands = list(zip(arrays, elements, rows, strict=True))
    text = function(loops, operands, (shape, result, rows[0]), body)
    return Case(text, arrays, known={"out0": Known(ulps=2 * (op == "exp"))})


def random_narrow_nest(c):
    case = c.pick([_sum, _map])(c, np.random.default_rng(c.below(1 << 16)))
    if c.chance(30):
        machine = {"tcdm_bytes": 32768, "has_divider": c.chance(50), "has_copift": c.chance(70)}
        case.options["machine"] = machine
    return case
