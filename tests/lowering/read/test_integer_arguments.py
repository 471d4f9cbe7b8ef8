import numpy as np
import pytest

from snitch_backend.arrays import random_arguments
from snitch_lowering.analysis.signature import Parameter, Signature
from snitch_lowering.target import records
from tests.support.command import succeed
from tests.support.corpus import CORPUS
from tests.support.running import lowered

TO_INDEX = "%i = arith.index_cast %v : i32 to index\n"
GATHER = TO_INDEX + "%g = memref.load %table[%i] : memref<4xi32>\n"
FLOAT = "%f = arith.sitofp %a : i32 to f32\n"
IS_LESS = "%less = arith.cmpi slt, %a, %b : i32\n"


def uses(model):
    (note,) = records(lowered(model, "read"), "integer_arguments")
    return note["small"], note["divisors"]


@pytest.mark.parametrize(
    ("body", "small", "divisors"),
    [
        ("%r = arith.muli %a, %b : i32", [], []),
        ("%r = arith.remui %a, %b : i32", [], [1]),
        ("%r = arith.shli %a, %b : i32", [1], []),
        ("%v = arith.addi %a, %a : i32\n" + GATHER + "%r = arith.addi %g, %b : i32", [0], []),
        (
            """%c0 = arith.constant 0 : index
            %view = memref.subview %table[1] [2] [1]
                : memref<4xi32> to memref<2xi32, strided<[1], offset: 1>>
            memref.store %b, %view[%c0] : memref<2xi32, strided<[1], offset: 1>>
            %v = memref.load %table[%c0] : memref<4xi32>
            %r = arith.shrui %a, %v : i32""",
            [1, 2],
            [],
        ),
        (
            IS_LESS
            + """%one = arith.constant 1 : i32
            %two = arith.constant 2 : i32
            %v = arith.select %less, %one, %two : i32\n"""
            + GATHER.replace("%g", "%r"),
            [],
            [],
        ),
        (
            """%one = arith.constant 1 : i32
            %r = scf.for %i = %one to %b step %one iter_args(%x = %a) -> i32 : i32 {
              %y = arith.muli %x, %x : i32
              scf.yield %y : i32
            }""",
            [1],
            [],
        ),
        (
            """%r = scf.while (%x = %a) : (i32) -> i32 {
              %less = arith.cmpi slt, %x, %b : i32
              scf.condition(%less) %x : i32
            } do {
            ^bb0(%x: i32):
              %y = arith.addi %x, %x : i32
              scf.yield %y : i32
            }""",
            [0, 1],
            [],
        ),
        (IS_LESS + 'cf.assert %less, "order"\n%r = arith.addi %a, %b : i32', [0, 1], []),
        (FLOAT + "%r = arith.fptosi %f : f32 to i32", [0], []),
        (
            FLOAT
            + """%most = arith.constant 127.0 : f32
            %size = math.absf %f : f32
            %clamped = arith.minimumf %size, %most : f32
            %r = arith.fptosi %clamped : f32 to i32""",
            [],
            [],
        ),
    ],
)
def test_each_use_is_traced_to_its_arguments(body, small, divisors):
    head = "func.func @f(%a: i32, %b: i32, %table: memref<4xi32>) -> i32"
    assert uses(f"{head} {{\n{body}\nreturn %r : i32\n}}") == (small, divisors)


@pytest.mark.parametrize(
    ("name", "small"), [("qdq_slice", []), ("embedding_bag", [0]), ("while_loop", [0])]
)
def test_exported_models(name, small):
    assert uses(CORPUS / "models" / name / "model.mlir") == (small, [])


def test_the_values_of_each_kind():
    signature = Signature("f", (Parameter("tensor", "i8", (5000,)),) * 4, ())
    notes = [{"topic": "integer_arguments", "small": [1, 3], "divisors": [2, 3]}]
    ranges = [(x.min(), x.max()) for x in random_arguments(signature, 0, notes)]
    assert ranges == [(-128, 127), (0, 1), (1, 100), (1, 1)]
    # The manifests of earlier releases have no such note.
    assert all(x.max() == 1 for x in random_arguments(signature, 0))


def test_an_elf_gets_the_random_inputs_of_its_model(tmp_path):
    model, elf = tmp_path / "model.mlir", tmp_path / "model.elf"
    model.write_text("func.func @f(%a: memref<64xi64>, %b: memref<64xindex>) { return }")
    succeed("compile", model, "-o", elf)
    for program in model, elf:
        succeed("run", program, "--save", program.with_suffix(f"{program.suffix}.npz"))
    first, second = (np.load(path) for path in tmp_path.glob("*.npz"))
    for name, bits in ("mem0", 64), ("mem1", 32):
        assert (first[name] == second[name]).all()
        assert first[name].min() < -(1 << bits - 2) and first[name].max() > 1 << bits - 2
