"""Arguments that overlap must behave as they do for NumPy, one op after the other."""

from functools import cache

import numpy as np
import pytest

import snitch_backend
from snitch_backend import InputError
from snitch_backend.execution import Watch
from tests.support.reading import ramp

TWICE = """func.func @f(%a: T, %b: T) {
  linalg.add ins(%a, %a : T, T) outs(%a : T)
  linalg.add ins(%b, %b : T, T) outs(%b : T)
  return
}"""
ADD = """func.func @f(%a: T, %b: T, %c: T) {
  linalg.add ins(%a, %b : T, T) outs(%c : T)
  return
}"""
ADD_THEN_MUL = ADD.replace("return", "linalg.mul ins(%a, %c : T, T) outs(%b : T)\n return")
TRANSPOSE = """func.func @f(%a: T, %b: T) {
  linalg.transpose ins(%a : T) outs(%b : T) permutation = [1, 0]
  return
}"""
TRANSPOSE_THEN_ADD = TRANSPOSE.replace(
    "return", "linalg.add ins(%a, %b : T, T) outs(%b : T) return"
)
LOOP = """func.func @f(%a: T, %b: T) {
  affine.for %i = 0 to 40 {
    %x = affine.load %a[%i] : T
    affine.store %x, %b[%i] : T
  }
  return
}"""
NUMPY = {
    TWICE: lambda a, b: (np.add(a, a, a), np.add(b, b, b)),
    ADD: np.add,
    ADD_THEN_MUL: lambda a, b, c: (np.add(a, b, c), np.multiply(a, c, b)),
    TRANSPOSE: lambda a, b: np.copyto(b, a.T),
    TRANSPOSE_THEN_ADD: lambda a, b: (np.copyto(b, a.T), np.add(a, b, b)),
    LOOP: lambda a, b: [b.put(i, a[i]) for i in range(40)],
}
ROW, STRIDED = "memref<40xf32>", "memref<?xf32, strided<[?], offset: ?>>"


@cache
def program(text, of, **options):
    return snitch_backend.compile(text.replace("T", of), **options)


def square(x, n):
    return x[: n * n].reshape(n, n)


@pytest.mark.parametrize(
    ("text", "of", "views"),
    [
        (TWICE, ROW, lambda x: [x[:40]] * 2),
        (TWICE, ROW, lambda x: [x[:40], x[3:43]]),
        (TWICE, "memref<40xindex>", lambda x: [x[1:41], x[4:44]]),
        (TWICE, "memref<40xf32, strided<[2], offset: 5>>", lambda x: [x[:80:2], x[6:86:2]]),
        (ADD, ROW, lambda x: [x[:40], x[39::-1], x[1:41]]),
        (ADD_THEN_MUL, ROW, lambda x: [x[:40], x[50:90], x[:40]]),
        (ADD_THEN_MUL, STRIDED, lambda x: [x[:60:2], x[40:10:-1], x[5:35]]),
        (TRANSPOSE, "memref<131x131xf32>", lambda x: [square(x, 131)] * 2),
        (TRANSPOSE_THEN_ADD, "memref<131x131xf32>", lambda x: [square(x, 131)] * 2),
        (LOOP, ROW, lambda x: [x[:40], x[1:41]]),
    ],
    ids=lambda value: None if isinstance(value, str) and "@" not in value else "",
)
def test_overlapping_arguments(text, of, views):
    got = ramp(131 * 131, dtype=np.int64 if "index" in of else np.float32) % 100
    want = got.copy()
    NUMPY[text](*views(want))
    memrefs = program(text, of).run(*views(got)).memrefs
    np.testing.assert_array_equal(list(memrefs.values()), views(want))
    program(text, of)(*views(got))
    np.testing.assert_array_equal(got, want)


def test_resident_arguments():
    x = np.ones(43, np.float32)
    program(TWICE, ROW, resident=True, harts=1)(x[:40], x[3:])
    assert x.tolist() == [2] * 3 + [4] * 37 + [2] * 3


def test_globals_persist_whether_the_arguments_overlap_or_not():
    text = """memref.global @total : T = dense<0.0>
    func.func @f(%a: T, %b: T) {
      %total = memref.get_global @total : T
      linalg.add ins(%a, %total : T, T) outs(%b : T)
      memref.copy %b, %total : T to T
      linalg.add ins(%a, %b : T, T) outs(%b : T)
      return
    }"""
    f, x, y = program(text, ROW), np.ones(40, np.float32), np.ones(40, np.float32)
    assert [f.run(x, b).memrefs[1][0] for b in (y, x, y, x)] == [2, 4, 4, 8]


def test_what_cannot_be_right_is_refused(tmp_path):
    x = np.ones(40, np.float32)
    with pytest.raises(InputError, match=r"in1 shares memory .* lacks the strides"):
        program(TWICE, ROW)(x, x[::-1])
    program(TWICE, ROW).save(tmp_path / "twice.elf")
    with pytest.raises(InputError, match=r"in0 and in1 share memory.* a loaded ELF"):
        snitch_backend.load(tmp_path / "twice.elf")(x, x)
    program(ADD, ROW).save(tmp_path / "add.elf")
    snitch_backend.load(tmp_path / "add.elf")(x, x, x)
    assert (x == 2).all()


def test_one_elementwise_op_works_in_place_as_from_c():
    f, x, y = program(ADD, "memref<131x131xf32>"), ramp(131, 131), np.ones((131, 131), np.float32)
    execution = f._start((x, y, x), Watch())
    assert execution.image.symbols["mem0"] == execution.image.symbols["mem2"]
    np.testing.assert_array_equal(execution.run().memrefs[2], x + 1)
