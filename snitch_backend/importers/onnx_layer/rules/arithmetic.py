"""Constants, casts and elementwise operators."""

from functools import partial, reduce
from operator import add
from typing import Any, cast

from snitch_backend.importers.onnx_layer.control import require
from snitch_backend.importers.onnx_layer.elements import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Unsupported,
    is_float,
    is_packed,
    is_unsigned,
    storage,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.nodes import dtype_of
from snitch_backend.importers.onnx_layer.scalars import Payload, Scalar, elementwise
from snitch_backend.importers.onnx_layer.values import Value


@rule("Constant", typed=False)
def constant(g: Graph, **attributes: Any) -> Value:
    ((name, value),) = attributes.items()
    if not name.startswith(("value_float", "value_int")) and name != "value":
        raise Unsupported(f"its attribute `{name}` is not supported; give a dense tensor")
    return g.constant(value, FLOAT32 if "float" in name else None)


@rule("Identity", "OptionalGetElement", "Optional", typed=False)
def identity(g: Graph, x: Any) -> list[Any]:
    return [x]


@rule("OptionalHasElement", typed=False)
def has_element(g: Graph, x: Any = None) -> Value:
    return g.constant(x is not None)


@rule("Dropout")
def dropout(
    g: Graph, x: Value, ratio: Value | None = None, training: Value | None = None, *, seed: int = 0
) -> list[Value]:
    if training is not None:
        harmless = ~training if ratio is None else ~training | ratio.equal(0)
        cause = "random dropping is not supported; export the model in evaluation mode"
        if harmless.number() is False:
            raise Unsupported(f"with `training_mode` set, {cause}")
        require(harmless, cause)
    return [x, g.full(x.sizes, True, BOOL)] if len(g.node.shapes) > 1 else [x]


@rule("Bernoulli")
def coin(g: Graph, x: Value, **attributes: Any) -> Value:
    raise Unsupported("its draws cannot be checked; pass random numbers in, and compare with them")


@rule("Cast")
def cast_to(g: Graph, x: Value, *, to: int, saturate: int, round_mode: str) -> Value | None:
    dtype = dtype_of(to)
    if is_packed(dtype):
        raise Unsupported(f"`to` = {dtype.name} is not supported; use QuantizeLinear")
    if dtype == x.dtype:
        return x
    if x.dtype in (INT32, INT64) and dtype in (INT32, INT64):
        return None  # IREE follows sizes through its own casts.
    storage(dtype)
    return elementwise(dtype, lambda s, a: s.cast(a, dtype), x)


@rule("CastLike")
def cast_like(g: Graph, x: Value, other: Value, *, saturate: int, round_mode: str) -> Value:
    return x.cast(other.dtype)


@rule("BitCast")
def bit_cast(g: Graph, x: Value, *, to: int) -> Value:
    dtype = dtype_of(to)
    if BOOL in (x.dtype, dtype):
        return x.cast(dtype)
    return elementwise(dtype, lambda s, a: s.convert("arith.bitcast", a, dtype), x)


@rule("Div")
def divide(g: Graph, a: Value, b: Value) -> Value | None:
    if not is_unsigned(a.dtype):
        return None
    return elementwise(a.dtype, lambda s, x, y: s("arith.divui", x, y), a, b)


@rule("Mod")
def remainder(g: Graph, a: Value, b: Value, *, fmod: int) -> Value:
    """With `fmod` it has the sign of the dividend, and otherwise that of the divisor."""

    def of_integers(s: Payload, x: Scalar, y: Scalar) -> Scalar:
        rest = s("arith.rem?i", x, y)
        if fmod or is_unsigned(a.dtype):
            return rest
        moved = s.select(
            s.compare("slt", s("arith.xori", rest, y), 0), s("arith.addi", rest, y), rest
        )
        return s.select(s.compare("ne", rest, 0), moved, 0)

    def of_floats(s: Payload, x: Scalar, y: Scalar) -> Scalar:
        rest = s("arith.remf", x, y)
        if fmod:
            return rest
        signed = s("math.copysign", rest, y)
        return s.select(s.compare("oeq", signed, rest), signed, s("arith.addf", rest, y))

    return elementwise(a.dtype, of_floats if is_float(a.dtype) else of_integers, a, b)


@rule("BitShift")
def shift(g: Graph, a: Value, b: Value, *, direction: str) -> Value:
    """MLIR leaves a shift by the width or more undefined; here it shifts every bit out."""
    width = 8 * a.dtype.itemsize

    def body(s: Payload, x: Scalar, count: Scalar) -> Scalar:
        limited = s("arith.minui", count, width - 1)
        shifted = s("arith.shli" if direction == "LEFT" else "arith.shr?i", x, limited)
        if direction == "RIGHT" and not is_unsigned(a.dtype):
            return shifted
        return s.select(s.compare("ult", count, width), shifted, 0)

    return elementwise(a.dtype, body, a, b)


@rule("Pow")
def power(g: Graph, a: Value, b: Value) -> Value | None:
    if is_float(a.dtype):
        if a.dtype == b.dtype:
            return None
        wide = widened(a.dtype)
        return a.cast(wide).op("Pow", b.cast(wide)).cast(a.dtype)
    if is_float(b.dtype):
        return a.cast(FLOAT64).op("Pow", b.cast(FLOAT64)).cast(a.dtype)
    return elementwise(a.dtype, lambda s, x, y: s("math.ipowi", x, s.cast(y, x.dtype)), a, b)


@rule("Max", "Min")
def extreme(g: Graph, *operands: Value) -> Value:
    """IREE's drop a NaN."""
    kind, dtype = g.node.op_type.lower(), operands[0].dtype
    op = f"arith.{kind}imumf" if is_float(dtype) else f"arith.{kind}?i"
    return elementwise(dtype, lambda s, *xs: reduce(partial(s, op), xs), *operands)


@rule("Sum", "Mean")
def total(g: Graph, *operands: Value) -> Value:
    summed = reduce(add, operands)
    return summed if g.node.op_type == "Sum" else summed / len(operands)


@rule("Clip")
def clip(g: Graph, x: Value, least: Value | None = None, most: Value | None = None) -> Value | None:
    bounds = [bound and bound.number() for bound in (least, most)]
    if (
        is_float(x.dtype)
        and None not in bounds
        and cast(float, bounds[0]) <= cast(float, bounds[1])
    ):
        return None
    x = x if least is None else x.op("Max", least.reshape())
    return x if most is None else x.op("Min", most.reshape())


@rule("Relu")
def relu(g: Graph, x: Value) -> Value | None:
    return None if is_float(x.dtype) else x.op("Max", 0)


@rule("Neg")
def negate(g: Graph, x: Value) -> Value | None:
    return None if is_float(x.dtype) else 0 - x


@rule("Abs")
def magnitude(g: Graph, x: Value) -> Value | None:
    return x if is_unsigned(x.dtype) else None


@rule("Sign")
def sign(g: Graph, x: Value) -> Value:
    return (x > 0).where(1, x if is_unsigned(x.dtype) else (x < 0).where(-1, x))


@rule("Log1p", "Expm1", "Sinh", "Cosh", "Tan", "Asinh", "Acosh", "Atanh")
def function(g: Graph, x: Value) -> Value:
    """IREE builds some of these from others, which overflow or cancel."""
    return elementwise(x.dtype, lambda s, a: s(f"math.{g.node.op_type.lower()}", a), x)


@rule("Softplus")
def softplus(g: Graph, x: Value) -> Value:
    return x.op("Relu") + (-x.op("Abs")).op("Exp").op("Log1p")


@rule("MatMul")
def matrix_product(g: Graph, a: Value, b: Value) -> Value | None:
    if a.shape[-1] == 0:
        return a.pad([(0, 1)]) @ b.pad([(0, 1), (0, 0)][: b.rank])
    if b.rank == 1 and a.rank > 2:
        return (a @ b.unsqueeze(1)).squeeze(-1)
    if a.rank == 1 and b.rank > 2:
        return (a.unsqueeze(0) @ b).squeeze(-2)
    return None


@rule("Gemm")
def general_product(
    g: Graph,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Value | None:
    if c is not None and beta == 0:
        return g.again(a, b)[0]
    if is_float(a.dtype) and (c is not None or alpha == 1) and a.rank == 2 and 0 not in a.shape:
        return None
    terms = [
        (alpha, (a.move_axis(-1, -2) if transA and a.rank > 1 else a) @ b.move_axis(0, transB))
    ]
    terms += [] if c is None else [(beta, c)]
    exact = is_float(a.dtype) or (alpha == 1 and beta == 1)
    scaled = (v.cast(a.dtype if exact else FLOAT64) * factor for factor, v in terms)
    return reduce(add, scaled).cast(a.dtype)
