import numpy as np
import pytest

from tests.support.reading import check, ramp, refusal

DIALECTS = ["tm_tensor", "iree_linalg_ext"]


def body(dialect, op, result="f32"):
    return f"{{ ^bb0(%a: f32, %b: f32):\n %c = {op} %a, %b : f32\n {dialect}.yield %c : {result} }}"


@pytest.mark.parametrize(
    ("dialect", "inclusive"), [("tm_tensor", "true"), ("iree_linalg_ext", "false")]
)
def test_scan(dialect, inclusive):
    text = f"""func.func @f(%x: tensor<9x5xf32>, %first: tensor<5xf32>) -> (tensor<9x5xf32>,
        tensor<5xf32>) {{
      %r:2 = {dialect}.scan dimension(0) inclusive({inclusive}) ins(%x : tensor<9x5xf32>)
        outs(%x, %first : tensor<9x5xf32>, tensor<5xf32>) {body(dialect, "arith.addf")}
            -> tensor<9x5xf32>, tensor<5xf32>
      return %r#0, %r#1 : tensor<9x5xf32>, tensor<5xf32>
    }}"""
    x, first = ramp(9, 5), ramp(5)
    want = np.cumsum(x if inclusive == "true" else [first, *x[:-1]], 0)
    check(text, ([x, first], [want, want[-1]]))


@pytest.mark.parametrize(
    ("dialect", "setting"),
    [("tm_tensor", "<dimension_map = [0]>"), ("iree_linalg_ext", "dimension_map = [0]")],
)
def test_scatter_adds_at_repeated_indices(dialect, setting):
    text = f"""func.func @f(%u: tensor<3x2xf32>, %at: tensor<3x1xi32>, %x: tensor<4x2xf32>)
        -> tensor<4x2xf32> {{
      %r = {dialect}.scatter {setting} unique_indices(false) ins(%u, %at : tensor<3x2xf32>,
          tensor<3x1xi32>)
        outs(%x : tensor<4x2xf32>) {body(dialect, "arith.addf")} -> tensor<4x2xf32>
      return %r : tensor<4x2xf32>
    }}"""
    want = ramp(4, 2)
    np.add.at(want, [3, 0, 3], ramp(3, 2))
    check(text, ([ramp(3, 2), np.int32([[3], [0], [3]]), ramp(4, 2)], [want]))


def test_gather_without_a_dimension_for_the_coordinate():
    text = """func.func @f(%x: tensor<4x2xf32>, %at: tensor<3xi32>) -> tensor<3x2xf32> {
      %e = tensor.empty() : tensor<3x2xf32>
      %r = iree_linalg_ext.gather dimension_map = [0] ins(%x, %at : tensor<4x2xf32>, tensor<3xi32>)
        outs(%e : tensor<3x2xf32>) -> tensor<3x2xf32>
      return %r : tensor<3x2xf32>
    }"""
    check(text, ([ramp(4, 2), np.int32([3, 0, 3])], [ramp(4, 2)[[3, 0, 3]]]))


def test_sort_is_stable():
    text = """func.func @f(%x: tensor<2x9xf32>, %i: tensor<2x9xi32>) -> (tensor<2x9xf32>,
        tensor<2x9xi32>) {
      %r:2 = tm_tensor.sort dimension(1) outs(%x, %i : tensor<2x9xf32>, tensor<2x9xi32>) {
      ^bb0(%a: f32, %b: f32, %p: i32, %q: i32):
        %c = arith.cmpf ole, %a, %b : f32
        tm_tensor.yield %c : i1
      } -> tensor<2x9xf32>, tensor<2x9xi32>
      return %r#0, %r#1 : tensor<2x9xf32>, tensor<2x9xi32>
    }"""
    x = ramp(2, 9) % 4
    check(text, ([x, np.int32([range(9)] * 2)], [np.sort(x), np.argsort(x, kind="stable")]))


def test_sort_into_another_tensor():
    text = f"""func.func @f(%x: tensor<7xf32>) -> tensor<7xf32> {{
      %e = tensor.empty() : tensor<7xf32>
      %r = iree_linalg_ext.sort dimension(0) is_stable(true) ins(%x : tensor<7xf32>) outs(%e
          : tensor<7xf32>)
        {body("iree_linalg_ext", "arith.cmpf ogt,", "i1")} -> tensor<7xf32>
      return %r : tensor<7xf32>
    }}"""
    check(text, ([ramp(7)], [np.sort(ramp(7))[::-1]]))


def test_topk():
    text = f"""func.func @f(%x: tensor<11xf32>) -> (tensor<4xf32>, tensor<4xi32>) {{
      %least = arith.constant dense<0xFF800000> : tensor<4xf32>
      %none = arith.constant dense<2147483647> : tensor<4xi32>
      %r:2 = iree_linalg_ext.topk dimension(0) ins(%x : tensor<11xf32>) outs(%least, %none
          : tensor<4xf32>, tensor<4xi32>)
        {body("iree_linalg_ext", "arith.cmpf ogt,", "i1")} -> tensor<4xf32>, tensor<4xi32>
      return %r#0, %r#1 : tensor<4xf32>, tensor<4xi32>
    }}"""
    x = ramp(11) % 4
    best = np.argsort(-x, kind="stable")[:4]
    check(text, ([x], [x[best], best]))
    x = np.float32([1, np.nan, 3, 3, 2, np.nan, 0, 5, np.nan, -1, 2])
    check(text, ([x], [[5, 3, 3, 2], [7, 2, 3, 4]]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_attention(dialect):
    maps = ", ".join(
        f"affine_map<(b, m, d, k, n) -> ({each})>"
        for each in ("b,m,d", "b,k,d", "b,k,n", "", "b,m,k", "b,m,n")
    )
    own = dialect == "iree_linalg_ext"
    text = f"""func.func @f(%q: tensor<2x3x4xf32>, %k: tensor<2x5x4xf32>, %v: tensor<2x5x6xf32>,
        %mask: tensor<2x3x5xi1>) -> tensor<2x3x6xf32> {{
      %half = arith.constant 0.5 : f32
      %e = tensor.empty() : tensor<2x3x6xf32>
      %r = {dialect}.attention {f"<indexing_maps = [{maps}]>" * own}
        ins(%q, %k, %v, {"%half, " * own}%mask : tensor<2x3x4xf32>, tensor<2x5x4xf32>,
            tensor<2x5x6xf32>, {"f32, " * own}tensor<2x3x5xi1>)
        outs(%e : tensor<2x3x6xf32>) {"{ ^bb0(%s: f32): iree_linalg_ext.yield %s : f32 }" * own}
            -> tensor<2x3x6xf32>
      return %r : tensor<2x3x6xf32>
    }}"""
    q, k, v, mask = (
        ramp(2, 3, 4) / 8,
        ramp(2, 5, 4) / 16,
        ramp(2, 5, 6) / 8,
        np.stack([np.tri(3, 5, 1, bool)] * 2),
    )
    powers = np.exp(q @ k.swapaxes(1, 2) / 2) * mask
    check(text, ([q, k, v, mask], [powers / powers.sum(2, keepdims=True) @ v]), rtol=1e-5)


def attention(setting, of):
    return f"""func.func @f(%q: {of}, %k: {of}, %v: {of}) -> {of} {{
      %e = tensor.empty() : {of}
      %r = tm_tensor.attention {setting} ins(%q, %k, %v : {of}, {of}, {of}) outs(%e : {of}) -> {of}
      return %r : {of}
    }}"""


def test_the_scale_of_attention():
    q, k, v = ramp(1, 3, 4) / 8, ramp(1, 3, 4)[:, ::-1] / 8, ramp(1, 3, 4)
    powers = np.exp(q @ k.swapaxes(1, 2) * 3)
    want = powers / powers.sum(2, keepdims=True) @ v
    check(attention("<scale = 3.0>", "tensor<1x3x4xf32>"), ([q, k, v], [want]), rtol=1e-5)


def test_scores_beyond_the_range_of_f16():
    x = np.full((1, 2, 64), 33, np.float16)
    check(attention("", "tensor<1x2x64xf16>"), ([x, x, x], [x]))


@pytest.mark.parametrize("setting", ["<is_causal>", "<{is_causal = true}>", "{is_causal = true}"])
def test_an_unknown_attribute_is_refused(setting):
    message = refusal(attention(setting, "tensor<1x3x4xf32>"))
    assert message.startswith("m.mlir:3: the attribute `is_causal` of tm_tensor.attention")


def test_gather_keeps_the_output_where_its_mask_is_false():
    text = """func.func @f(%x: tensor<4x2xf32>, %at: tensor<3xi32>, %mask: tensor<3xi1>,
        %old: tensor<3x2xf32>) -> tensor<3x2xf32> {
      %r = iree_linalg_ext.gather dimension_map = [0] ins(%x, %at, %mask : tensor<4x2xf32>,
        tensor<3xi32>, tensor<3xi1>) outs(%old : tensor<3x2xf32>) -> tensor<3x2xf32>
      return %r : tensor<3x2xf32>
    }"""
    x, old, mask = ramp(4, 2), ramp(3, 2) + 20, np.array([True, False, True])
    check(text, ([x, np.int32([3, 70, 1]), mask, old], [[x[3], old[1], x[1]]]))
