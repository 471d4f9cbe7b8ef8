import pytest
from xdsl.dialects.linalg.ops import GenericOp

from snitch_lowering.read import read
from snitch_lowering.target import records


@pytest.mark.parametrize(
    ("output", "declared", "inferred", "warnings"),
    [
        ("i", "pp", "pr", 1),
        ("i * 4 + j", "pp", "pp", 0),
        ("i * 3 + j", "pp", "rr", 0),
        ("i * 4 + j", "pr", "pp", 1),
        ("(i + j) floordiv 2", "rr", "rr", 0),
    ],
)
def test_the_output_map_decides(output, declared, inferred, warnings):
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in declared)
    module = read(f"""func.func @f(%x: memref<3x4xf32>, %y: memref<12xf32>) {{
      %part = memref.subview %y[0] [3] [1] : memref<12xf32> to memref<3xf32>
      linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j)
          -> ({output})>], iterator_types = [{kinds}]}}
        ins(%x : memref<3x4xf32>)
            outs({"%part : memref<3xf32>" if output == "i" else "%y : memref<12xf32>"}) {{
      ^bb0(%a: f32, %b: f32):
        linalg.yield %a : f32
      }}
      return
    }}""")
    (generic,) = (op for op in module.walk() if isinstance(op, GenericOp))
    assert "".join(kind.data[0] for kind in generic.iterator_types) == inferred
    assert [note["line"] for note in records(module, "warning")] == [3] * warnings
