import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import snitch_backend
from snitch_backend import CheckFailed, CompileError, InputError, RunError
from snitch_lowering.read import parse

HERE = Path(__file__).parent

DOUBLE = """
func.func @double(%a: tensor<?xf32>) -> tensor<?xf32> {
  %b = arith.addf %a, %a : tensor<?xf32>
  return %b : tensor<?xf32>
}"""

NEGATE = """
func.func @negate(%y: memref<40xf64>, %x: memref<40xf64>, %unused: memref<40xf64>) {
  linalg.negf ins(%x : memref<40xf64>) outs(%y : memref<40xf64>)
  return
}"""

COUNTER = """
memref.global "private" @cycles : memref<i32> = dense<10>
func.func @count(%step: i32) -> i32 {
  %state = memref.get_global @cycles : memref<i32>
  %old = memref.load %state[] : memref<i32>
  %new = arith.addi %old, %step : i32
  memref.store %new, %state[] : memref<i32>
  %limit = arith.constant 100 : i32
  %small = arith.cmpi slt, %new, %limit : i32
  cf.assert %small, "the count is too high"
  return %new : i32
}"""


@pytest.fixture(scope="module")
def double():
    return snitch_backend.compile(DOUBLE)


def test_every_public_name_exists_and_is_documented():
    manual = (HERE.parents[1] / "docs/api.md").read_text()
    for name in snitch_backend.__all__:
        assert getattr(snitch_backend, name).__doc__ and f"`{name}" in manual


def test_a_path_text_and_a_module_give_the_same_program(tmp_path):
    (tmp_path / "m.mlir").write_text(DOUBLE)
    module = parse(DOUBLE, "m.mlir")
    before = str(module)
    x = np.arange(50, dtype=np.float32)
    models = DOUBLE, tmp_path / "m.mlir", str(tmp_path / "m.mlir"), module
    runs = [snitch_backend.compile(model).run(x) for model in models]
    assert all(np.array_equal(run.results[0], 2 * x) for run in runs)
    assert len({run.cycles for run in runs}) == 1 and str(module) == before


def test_the_profile_adds_up(double):
    run = double.run(np.ones(4000, np.float32))
    assert run.profile.dma_bytes >= 2 * 16000 and 0 < run.roofline_cycles < run.cycles
    assert run.fpu_utilization == run.profile.fp_instructions / (8 * run.cycles)
    assert [d.runs for d in run.dispatches] == [1] and 0 < run.dispatches[0].cycles <= run.cycles
    for hart in run.profile.cycles_by_cause:
        assert sum(hart.values()) == run.cycles


def test_a_saved_program_runs_alike(double, tmp_path):
    double.save(tmp_path / "double.elf")
    loaded = snitch_backend.load(tmp_path / "double.elf")
    x = np.linspace(0, 1, 77, dtype=np.float32)
    assert loaded.run(x).cycles == double.run(x).cycles and np.array_equal(loaded(x), 2 * x)
    assert repr(loaded) == "<Program double(tensor<?xf32>) -> (tensor<?xf32>)>"


def test_globals_persist_but_not_past_a_failed_check():
    count = snitch_backend.compile(COUNTER)
    assert [count(1), count(in0=5)] == [11, 16]
    with pytest.raises(CheckFailed, match=":10: the count is too high"):
        count(90)
    assert count(0) == 16
    count.reset()
    assert count(0) == 10


def test_a_call_updates_memrefs_and_one_array_is_one_buffer():
    add = snitch_backend.compile("""
    func.func @add(%a: memref<40xf64>, %b: memref<40xf64>, %c: memref<40xf64>) {
      linalg.add ins(%a, %b : memref<40xf64>, memref<40xf64>) outs(%c : memref<40xf64>)
      return
    }""")
    a = np.arange(40.0)
    add.run(a, a, a)
    assert a[1] == 1
    assert add(a, np.ones(40), a) is None and np.array_equal(a, np.arange(40.0) + 1)
    total = np.zeros(40)
    snitch_backend.compile(NEGATE)(total[:], total + 1, total[:])
    assert np.all(total == -1)
    with pytest.raises(InputError, match="in2, which is read-only"):
        add(a, a, np.broadcast_to(0.0, 40))


def test_a_store_through_one_of_two_twins_comes_back():
    store = snitch_backend.compile("""
    func.func @store(%a: memref<i32>, %b: memref<i32>, %x: i32) {
      memref.store %x, %a[] : memref<i32>
      return
    }""")
    a = np.zeros((), np.int32)
    store(a, a, 7)
    assert a == 7


def test_scalars_of_every_type_in_registers_and_on_the_stack():
    values = {
        "i1": np.True_,
        "i8": np.int8(-3),
        "ui8": np.uint8(200),
        "i16": np.int16(-300),
        "i32": np.int32(-70000),
        "i64": np.int64(-(3 << 40) + 5),
        "index": np.int64(-9),
        "f16": np.float16(1.5),
        "bf16": ml_dtypes.bfloat16(-2.5),
        "f32": np.float32(0.1),
        "f64": np.float64(1 / 3),
    }
    types = [*values] * 3
    names = [f"%a{n}" for n in range(len(types))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
    identity = snitch_backend.compile(
        f"func.func @f({arguments}) -> ({', '.join(types)}) {{\n"
        f"return {', '.join(names)} : {', '.join(types)}\n}}"
    )
    given = [values[type] for type in types]
    for got, want in zip(identity(*given), given, strict=True):
        assert got == want and got.dtype == want.dtype


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), r"needs the argument `in0`"),
        ((1.0, 2.0), r"takes 1 arguments \(tensor<\?xf32>\), not 2"),
        ((np.ones((2, 2), np.float32),), r"has the shape \(2, 2\)"),
        ((np.ones(2),), "holds float64; convert it to float32"),
        ((["one"],), "not every element is a number"),
        (([[1.0], [1.0, 2.0]],), "not every element is a number"),
    ],
)
def test_wrong_arguments(double, arguments, cause):
    with pytest.raises(InputError, match=cause):
        double(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"harts": 9}, "1 to 8"),
        ({"machine": "absent.toml"}, "absent.toml"),
        ({"tiles": {"a": [-1]}}, "list of integers"),
        ({"arena_bytes": -1}, "arena"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(InputError, match=cause):
        snitch_backend.compile(DOUBLE, **options)


def test_a_compile_error_knows_its_place_also_in_another_process():
    with pytest.raises(CompileError) as raised:
        snitch_backend.compile(DOUBLE.replace("arith.addf", "arith.addition"))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.file, error.line, error.stage) == ("<text>", 3, "read")


def test_limits_of_a_run(double, tmp_path):
    with pytest.raises(RunError):
        double.run(np.ones(4000, np.float32), max_cycles=600)
    with pytest.raises(CheckFailed, match="arena"):
        snitch_backend.compile(DOUBLE, arena_bytes=1024)(np.ones(4000, np.float32))
    (tmp_path / "small.toml").write_text("dram_bytes = 1048576")
    with pytest.raises(InputError, match="DRAM has 1,048,576 B"):
        snitch_backend.compile(DOUBLE, machine=tmp_path / "small.toml")(np.ones(2**18, np.float32))


def test_support_takes_any_executor_and_reports_each_outcome(tmp_path):
    (tmp_path / "a.mlir").write_text(DOUBLE + COUNTER)
    (tmp_path / "b.mlir").write_text("func.func @broken(")
    (tmp_path / "model.mlir").write_text(DOUBLE)
    np.savez(tmp_path / "data.npz", in0=np.ones(3, np.float32), out0=np.ones(3, np.float32))
    seen = []
    with ThreadPoolExecutor(2) as executor:
        rows = snitch_backend.support(
            tmp_path, executor=executor, progress=lambda *n: seen.append(n)
        )
    assert [(row.function, row.status, row.stage) for row in rows] == [
        ("double", "right", None),
        ("count", "right", None),
        ("", "stopped", "read"),
        ("double", "wrong", "check"),
    ]
    assert seen == [(1, 3), (2, 3), (3, 3)] and rows[0].cycles > 0


def test_temporary_bytes_count_the_arena_if_it_holds_more_than_results():
    text = """func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = linalg.matmul ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)
      %z = linalg.matmul ins(%y, %y : tensor<?x?xf32>, tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)
      return %RESULT : tensor<?x?xf32>
    }"""
    one, two = (snitch_backend.compile(text.replace("RESULT", r), arena_bytes=8192) for r in "yz")
    assert (one.temporary_bytes, two.temporary_bytes) == (0, 8192)
