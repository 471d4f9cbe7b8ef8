import pytest

from snitch_lowering.read import read
from snitch_lowering.target import records

MATMUL = """func.func @f(%a: KIND<2x2xf64>, %zero: f64) {
  %e = MAKER() : KIND<2x2xf64>
  FILL
  linalg.matmul ins(%a, %a : KIND<2x2xf64>, KIND<2x2xf64>) outs(%e : KIND<2x2xf64>)
  return
}"""
FILL = "linalg.fill ins(%zero : f64) outs(%e : KIND<2x2xf64>)"


def warnings(maker, fill):
    text = MATMUL.replace("FILL", fill).replace("MAKER", maker).replace("KIND", maker[:6])
    return [(note["line"], note["message"]) for note in records(read(text), "warning")]


@pytest.mark.parametrize(
    ("maker", "fill"), [("tensor.empty", ""), ("tensor.empty", FILL), ("memref.alloc", "")]
)
def test_the_warning_names_what_is_uninitialized(maker, fill):
    ((line, message),) = warnings(maker, fill)
    assert line == 4 and f"%e, the {maker} of line 2, which is uninitialized" in message


def test_a_filled_buffer_gets_none():
    assert warnings("memref.alloc", FILL) == []
