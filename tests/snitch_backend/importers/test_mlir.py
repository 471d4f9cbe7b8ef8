from pathlib import Path

import numpy as np
import pytest

import snitch_backend
from snitch_backend.importers.mlir import import_dialects

ir = pytest.importorskip("iree.compiler.ir")

CORPUS = Path(__file__).parents[2] / "corpus"
X = np.arange(20) / 3

VTENSOR = "!torch.vtensor<[20],f64>"
SQUARES = {
    "stablehlo": """func.func @f(%x: tensor<20xf64>) -> tensor<20xf64> {
        %y = stablehlo.multiply %x, %x : tensor<20xf64>
        return %y : tensor<20xf64> }""",
    "generic chlo": """func.func @f(%x: tensor<20xf64>) -> tensor<20xf64> {
        %y = "chlo.broadcast_multiply"(%x, %x) : (tensor<20xf64>, tensor<20xf64>) -> tensor<20xf64>
        return %y : tensor<20xf64> }""",
    "torch": f"""func.func @f(%x: {VTENSOR}) -> {VTENSOR} {{
        %y = torch.aten.square %x : {VTENSOR} -> {VTENSOR}
        return %y : {VTENSOR} }}""",
    "torch-onnx": f"""func.func @f(%x: {VTENSOR}) -> {VTENSOR}
        attributes {{torch.onnx_meta.opset_version = 20 : si64}} {{
        %y = torch.operator "onnx.Mul"(%x, %x) : ({VTENSOR}, {VTENSOR}) -> {VTENSOR}
        return %y : {VTENSOR} }}""",
}
TOSA = """func.func @f(%x: tensor<4x5xf32>) -> tensor<4x1xf32> {
    %a = tosa.abs %x : (tensor<4x5xf32>) -> tensor<4x5xf32>
    %e = tosa.maximum %a, %x {nan_mode = IGNORE}
        : (tensor<4x5xf32>, tensor<4x5xf32>) -> tensor<4x5xf32>
    %y = tosa.reduce_sum %e {axis = 1 : i32} : (tensor<4x5xf32>) -> tensor<4x1xf32>
    return %y : tensor<4x1xf32> }"""


@pytest.mark.parametrize("dialect", SQUARES)
def test_dialects_keep_f64(dialect):
    np.testing.assert_array_equal(snitch_backend.compile(SQUARES[dialect])(X), X * X)


def test_older_tosa_as_windows_saves_it(tmp_path):
    (tmp_path / "a.mlir").write_text(TOSA, encoding="utf-8-sig", newline="\r\n")
    x = np.arange(-10, 10, dtype=np.float32).reshape(4, 5)
    result = snitch_backend.compile(tmp_path / "a.mlir")(x)
    np.testing.assert_array_equal(result, abs(x).sum(1, keepdims=True))


def test_unsigned_results_stay_unsigned():
    x = np.arange(20, dtype=np.uint8)
    result = snitch_backend.compile(SQUARES["stablehlo"].replace("f64", "ui8"))(x)
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result, x * x)


@pytest.mark.parametrize("case", ["imported/select_stablehlo", "models/softmax"])
def test_bytecode(tmp_path, case):
    module = ir.Module.parse((CORPUS / case / "model.mlir").read_text(), ir.Context())
    with (path := tmp_path / "a.mlirbc").open("wb") as file:
        module.operation.write_bytecode(file)
    data = np.load(CORPUS / case / "data.npz")
    arguments = (data[name] for name in sorted(data) if name.startswith("in"))
    np.testing.assert_allclose(snitch_backend.compile(path)(*arguments), data["out0"], 1e-4, 1e-5)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(snitch_backend.CompileError, match=r"a\.mlirbc: IREE cannot import"):
        snitch_backend.compile(path)


def test_linalg_that_mentions_a_front_end_is_left_alone():
    text = """// was %y = stablehlo.add %a, %b on !torch.vtensor
    module attributes {stablehlo.version = 1, tosa.target_env, torch.debug_module_name = "M"} {
      func.func @tosa.f() { return loc("aten = tosa.add") } }"""
    assert import_dialects(text, "a.mlir") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARES["stablehlo"].replace("multiply", "times"), r"^<text>:2: .*stablehlo\.times"),
        (SQUARES["torch-onnx"].replace("Mul", "Times"), r"^<text>:3: .*`onnx\.Times`"),
    ],
    ids=["stablehlo", "torch-onnx"],
)
def test_faults_have_the_line_of_the_users_text(text, message):
    with pytest.raises(snitch_backend.CompileError, match=message):
        snitch_backend.compile(text)


def test_the_symbolic_sizes_of_torch_export():
    of = "!torch.vtensor<[?],f64>"
    text = f"""func.func @f(%x: {of}) -> {of} {{
      %s = torch.symbolic_int "s0" {{min_val = 2, max_val = 9223372036854775807}} : !torch.int
      torch.bind_symbolic_shape %x, [%s], affine_map<()[s0] -> (s0)> : {of}
      %y = torch.aten.square %x : {of} -> {of}
      return %y : {of}
    }}"""
    np.testing.assert_array_equal(snitch_backend.compile(text)(X), X * X)
