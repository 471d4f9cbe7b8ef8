from pathlib import Path

import numpy as np
import pytest

from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.read import functions, limits, parse, read, read_text
from snitch_lowering.reference import Evaluator
from tests.support.reading import HAS_MLIR, evaluated, printed_by_mlir, refusal

CORPUS = Path(__file__).parents[3] / "corpus"
LOCATED = """#map = affine_map<(i) -> (i)>  // A comment, with "quotes" and {-# in it.
func.func @f(%x: tensor<2xf32> loc("a.py":1:2 to 3:4)) -> tensor<2xf32> {
  %y = linalg.exp ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32> loc(#later)
  return %y : tensor<2xf32> loc(fused<"why)">["\\C3\\A9.py":1:1, #later])
} loc(unknown)
#later = loc(callsite("f"("a.py":9:9) at "b.py":1:1))
"""


@pytest.mark.parametrize("saved", [LOCATED, "\ufeff" + LOCATED.replace("\n", "\r\n")])
def test_ops_have_their_line_however_the_file_was_saved(saved):
    places = {op.name: source_position(op) for op in read(saved, "m.mlir").walk()}
    assert places["math.exp"] == places["linalg.generic"] == ("m.mlir", 3)
    assert places["func.return"] == ("m.mlir", 4)


@pytest.mark.skipif(not HAS_MLIR, reason="needs iree-base-compiler")
@pytest.mark.parametrize("case", ["argmax_cumsum_concat_pad", "cnn", "stateful_gru", "while_loop"])
def test_generic_form_gives_the_same_ops(case):
    text = (CORPUS / "models" / case / "model.mlir").read_text()
    custom, generic = (read(each) for each in (text, printed_by_mlir(text, generic=True)))
    assert [(op.name, op.result_types) for op in custom.walk()] == [
        (op.name, op.result_types) for op in generic.walk()
    ]


def test_aliases_for_a_type_and_for_the_attributes_of_a_generic():
    text = """#trait = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    !row = memref<2xf32>
    func.func @f(%x: !row) {
      linalg.generic #trait outs(%x : !row) {
      ^bb0(%a: f32):
        %b = arith.negf %a : f32
        linalg.yield %b : f32
      }
      return
    }"""
    assert evaluated(text, np.float32([1, -2]))[0].tolist() == [-1, 2]


def in_function(*lines):
    return "\n".join(["func.func @f(%x: f32, %c: i1) {", *lines, "return", "}"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file is empty"),
        (in_function("%y = arith.addf %x %x : f32"), "2: syntax error at `%x`"),
        (in_function("%y = arith.addf %x, %z : f32"), "2: %z is not defined"),
        (in_function("%y = arith.addf %x, %x : f64"), "2: operand is used with type f64"),
        (
            in_function("%y = arith.frobnicate %x : f32"),
            "2: unsupported op arith.frobnicate; write it",
        ),
        (in_function("%y = stablehlo.tanh %x : f32"), "2: stablehlo.tanh must be imported"),
        (in_function("%y, %z = arith.negf %x : f32"), "2: arith.negf has 1 results, not 2"),
        (in_function("%y = arith.cmpf bigger, %x, %x : f32"), "2: `bigger` is no predicate"),
        (in_function("\u201cquoted\u201d"), "2: unexpected character"),
        (in_function('cf.assert %c, "' + "a" * 100), "2: a string is not closed"),
        (in_function("%y = arith.negf %x : f32")[:-12], "2: the file ends too early"),
        (
            in_function("%e = tensor.empty() : tensor<65536x65536xf32>"),
            "2: tensor<65536x65536xf32> takes 17179869184 bytes",
        ),
        (
            in_function(f"%e = tensor.empty() : tensor<{'1x' * 17}f32>"),
            "2: rank 17 is over the limit",
        ),
        (in_function("scf.if %c {" * 1000), "2: regions are nested over 48 deep"),
        (f"#a = {'[' * 5000}", "1: a type or an attribute is nested too deeply"),
        (f"#a = affine_map<(i) -> ({'i + ' * 5000} i)>", "1: an affine map has over 256 operators"),
        ("#a = affine_map<(i) -> (i mod 0)>", "1: `mod` needs a positive divisor"),
    ],
    ids=range(17),
)
def test_messages(text, message):
    assert refusal(text).startswith(f"m.mlir:{message}")


def test_the_deepest_nesting_is_read():
    depth = limits.NESTING - 2
    module = read(in_function("scf.if %c {" * depth, "}" * depth))
    assert sum(op.name == "scf.if" for op in module.walk()) == depth


def test_too_many_ops(monkeypatch):
    monkeypatch.setattr(limits, "OPS", 10)
    assert "m.mlir:11: the file has over 10 ops" in refusal(
        in_function(*["arith.negf %x : f32"] * 20)
    )


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "m.mlir"
    with pytest.raises(CompileError, match="No such file"):
        read_text(path)
    path.write_text(LOCATED, encoding="utf-16")
    with pytest.raises(CompileError, match="save it as UTF-8"):
        read_text(path)
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(CompileError, match="which is the limit"):
        read_text(path)


def test_a_file_cut_anywhere_is_refused():
    text = (CORPUS / "models" / "embedding_bag" / "model.mlir").read_text().rstrip()
    for end in range(0, len(text), 41):
        with pytest.raises(CompileError):
            parse(text[:end])


def test_too_many_ops_are_refused_before_any_is_parsed(monkeypatch):
    monkeypatch.setattr(limits, "OPS", 10)
    lines = ['%y = arith.negf %x {a.b = "c.d", e.f} : f32 // arith.addf'] + [
        "math.exp %x : f32"
    ] * 7
    assert len(list(parse(in_function(*lines)).walk())) == 1 + 10
    assert "over 10 ops" in refusal(in_function("no.such_op", *lines))


def test_an_unknown_property_is_refused_and_a_discardable_attribute_is_not():
    op = '"arith.negf"(%x) {} : (f32) -> f32'
    assert "m.mlir:2: the attribute `twice`" in refusal(in_function(op.format("<{twice}>")))
    assert functions(read(in_function(op.format("{twice}")))) == ["f"]


def test_the_parts_of_a_split_file_may_repeat_names():
    part = """!element = f32
    !row = tensor<1x!element>
    func.func private @weights() -> !row {
      %c = arith.constant dense_resource<w> : !row
      return %c : !row
    }
    func.func @f() -> !row {
      %c = call @weights() : () -> !row
      return %c : !row
    }
    {-# dialect_resources: { builtin: { w: "0x040000000000803F" } } #-}
    """
    text = f"{part}\n// -----\n{part.replace('f32', 'i32').replace('0000803F', '07000000')}"
    assert functions(parse(text)) == ["f", "f_2"]
    assert [Evaluator(read(text, entry=name)).call() for name in ("f", "f_2")] == [[1], [7]]
    assert "re-declaration of alias" in refusal(text.replace("-----", ""))
