import numpy as np
import pytest

from snitch_lowering.read.named_ops import FUNCTIONS, REDUCTIONS, WINDOWS
from tests.support.reading import HAS_MLIR, check, evaluated, printed_by_mlir, ramp, refusal

RETIRED = [name for name in REDUCTIONS if "transpose" in name or name.endswith("matmul_unsigned")]
NAMES = {"float32": "f32", "float64": "f64", "int8": "i8", "int32": "i32", "bool": "i1"}
needs_mlir = pytest.mark.skipif(not HAS_MLIR, reason="needs iree-base-compiler")


def program(head, *arrays, tail=None):
    """One op on tensors with the types of `arrays`, the last of which is its output."""
    types = [
        NAMES[a.dtype.name]
        if np.isscalar(a)
        else f"tensor<{''.join(f'{n}x' for n in a.shape)}{NAMES[a.dtype.name]}>"
        for a in arrays
    ]
    names = [f"%a{n}" for n in range(len(arrays))]
    tail = f"-> {types[-1]}" if tail is None else tail
    return f"""func.func @f({", ".join(map(": ".join, zip(names, types, strict=True)))})
        -> {types[-1]} {{
      %r = {head} ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]}
          : {types[-1]}) {tail}
      return %r : {types[-1]}
    }}"""


def reduction_case(name):
    """Every loop has a size of its own, and every window its own stride and dilation."""
    row = REDUCTIONS[name]
    operands = row.subscripts.replace("->", ",").split(",")
    sizes = dict(
        zip("nfcgmdhwtrsbkijl", [2, 3, 4, 2, 3, 2, 3, 4, 2, 3, 2, 2, 5, 2, 3, 4], strict=True)
    )
    windows = [letter for letter in operands[0] if letter in WINDOWS]
    stepped = windows and name.count("_") > 1
    strides, dilations = (
        ([2, 1, 3][: len(windows)], [3, 2, 1][: len(windows)])
        if stepped
        else [[1] * len(windows)] * 2
    )
    for window, stride, dilation in zip(windows, strides, dilations, strict=True):
        outer, inner = (sizes[letter] for letter in WINDOWS[window])
        sizes[window] = (outer - 1) * stride + (inner - 1) * dilation + 1
    integer = row.quantized or "unsigned" in name
    dtypes = [np.int8, np.int8, np.int32] if integer else [np.float32, np.float32, np.float64]
    x, y, out = (
        ramp(*(sizes[letter] for letter in each), dtype=t)
        for each, t in zip(operands, dtypes, strict=True)
    )
    arrays = [x, y, *[np.int32(3), np.int32(-7)] * row.quantized, out]
    shape = f"tensor<{len(windows)}xi64>"
    steps = f" {{strides = dense<{strides}> : {shape}, dilations = dense<{dilations}> : {shape}}}"
    return program(name + (steps if stepped else ""), *arrays), arrays


def agrees_with_mlir(text, arrays):
    want = evaluated(printed_by_mlir(text, "func.func(linalg-generalize-named-ops)"), *arrays)
    for each in text, printed_by_mlir(text, generic=True):
        np.testing.assert_array_equal(evaluated(each, *arrays), want)
    return want


@needs_mlir
@pytest.mark.parametrize("name", [name for name in REDUCTIONS if name not in RETIRED])
def test_the_table_agrees_with_mlir(name):
    agrees_with_mlir(*reduction_case(name))


@needs_mlir
@pytest.mark.parametrize("name", [*FUNCTIONS, "reciprocal", "square"])
def test_each_function_agrees_with_mlir(name):
    count = (
        3
        if name == "select"
        else 2
        if name.startswith(("add", "sub", "mul", "div", "m", "pow"))
        else 1
    )
    x = ramp(2, 3, dtype=np.int32) * 2 + 1 if "unsigned" in name else ramp(2, 3) / 4 + 0.125
    arrays = [x > 0] * (count == 3) + [x, x[::-1]][: min(count, 2)] + [x]
    kind = f"{name}_signed" if name in ("max", "min") else name
    want = agrees_with_mlir(program(f"linalg.elementwise <{kind}>", *arrays), arrays)
    for head in f"linalg.{name}", f"linalg.elementwise kind=#linalg.elementwise_kind<{kind}>":
        np.testing.assert_array_equal(evaluated(program(head, *arrays), *arrays), want)


@needs_mlir
def test_fill_rng_agrees_with_mlir():
    arrays = [np.float64(-2), np.float64(3), np.int32(42), ramp(3, 5)]
    agrees_with_mlir(program("linalg.fill_rng_2d", *arrays), arrays)


@pytest.mark.parametrize("name", RETIRED)
def test_retired_matmuls(name):
    text, (x, y, out) = reduction_case(name)
    left, right = (a.view(np.uint8).astype(int) if "unsigned" in name else a for a in (x, y))
    left = left.swapaxes(-1, -2) if name.endswith("_a") else left
    right = right.swapaxes(-1, -2) if name.endswith("_b") else right
    np.testing.assert_array_equal(evaluated(text, x, y, out), [out + left @ right])


@pytest.mark.parametrize(
    "name",
    [
        "batch_mmt4d",
        "conv_2d_nhwc_hwcf_q",
        "conv_3d_ncdhw_fcdhw",
        "depthwise_conv_1d_nwc_wcm",
        "pooling_nhwc_min_unsigned",
    ],
)
def test_each_family_runs(name):
    text, arrays = reduction_case(f"linalg.{name}")
    check(text, (arrays, evaluated(text, *arrays)))


MAPS = (
    "indexing_maps = [affine_map<(m,n,k)->(k,m)>, affine_map<(m,n,k)->(n,k)>,"
    " affine_map<(m,n,k)->(m,n)>]"
)
X, Y, OUT, ROW = ramp(5, 3), ramp(7, 5), ramp(3, 7), ramp(3)
BYTES = ramp(3, 7, dtype=np.int8)
BODY = "(%x: f32, %y: f32) { %d = arith.subf %x, %y : f32\n linalg.yield %d : f32 }"


@pytest.mark.parametrize(
    ("head", "tail", "arrays", "want"),
    [
        (f"linalg.matmul {MAPS}", None, [X, Y, OUT], OUT + X.T @ Y.T),
        (f"linalg.contract {MAPS}", None, [X, Y, OUT], OUT + X.T @ Y.T),
        (
            "linalg.copy {cast = #linalg.type_fn<cast_unsigned>}",
            None,
            [BYTES, OUT],
            BYTES.view(np.uint8),
        ),
        ("linalg.fill", None, [np.float32(2.5), OUT], np.full((3, 7), 2.5)),
        (
            "linalg.transpose",
            "permutation = [1, 2, 0]",
            [ramp(2, 3, 4), ramp(3, 4, 2)],
            ramp(2, 3, 4).transpose(1, 2, 0),
        ),
        ("linalg.broadcast", "dimensions = [1]", [ROW, OUT], ROW[:, None] + 0 * OUT),
        ("linalg.map { arith.subf }", "", [OUT, OUT * 3, OUT], -2 * OUT),
        ("linalg.reduce { arith.addf }", "dimensions = [1]", [OUT, ROW], ROW + OUT.sum(1)),
        (
            "linalg.reduce",
            f"dimensions = [1] {BODY.replace('%x, %y', '%y, %x')}",
            [OUT, ROW],
            ROW - OUT.sum(1),
        ),
        (
            (
                "linalg.elementwise <add> indexing_maps = [affine_map<(m,n)->(m)>,"
                " affine_map<(m,n)->(m,n)>, affine_map<(m,n)->(m,n)>]"
            ),
            None,
            [ROW, OUT, OUT],
            ROW[:, None] + OUT,
        ),
    ],
)
def test_ops_with_settings(head, tail, arrays, want):
    check(program(head, *arrays, tail=tail), (arrays, [want]))


@pytest.mark.parametrize(
    ("head", "tail", "want"),
    [
        ("linalg.map", BODY, -2 * OUT),
        (
            "linalg.elemwise_binary {fun = #linalg.binary_fn<max_signed>}",
            None,
            np.maximum(OUT, 3 * OUT),
        ),
    ],
)
def test_older_spellings(head, tail, want):
    text = program(head, OUT, OUT, OUT, tail=tail)
    np.testing.assert_array_equal(evaluated(text, OUT, 3 * OUT, OUT), [want])


def test_softmax_is_within_four_ulp_and_passes_nan_on():
    x = np.float32(
        [[0, 0, 0, -np.inf, 0, 0, 0, 0], [1, 2, np.nan, 0, 0, 0, 0, 0], [200] * 3 + [-200] * 5]
    )
    powers = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
    want = powers / powers.sum(1, keepdims=True)
    text = program("linalg.softmax dimension(1)", x, x)
    check(text, ([x, x], [want]), rtol=2.0**-23)


def test_shapes_that_disagree_are_refused():
    message = refusal(program("linalg.matmul", X, Y, OUT))
    assert message.startswith("m.mlir:3:") and "tensor<7x5xf32>" in message and "size 3" in message


def test_a_window_past_the_image_is_refused():
    message = refusal(program("linalg.conv_1d", ramp(6), ramp(3), ramp(5)))
    assert message.startswith("m.mlir:3:") and "6" in message
