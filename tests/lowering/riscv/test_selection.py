"""Control flow, addresses and calls, emulated."""

from random import Random

import numpy as np
import pytest

from snitch_lowering.errors import CompileError
from snitch_lowering.read import parse
from snitch_lowering.reference import Evaluator
from snitch_lowering.target import records
from tests.lowering.riscv.harness import lowered, run

TYPES = {"i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 32}
PLAIN = ["addi", "addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
DIVISIONS = ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
LENGTH = 2048
BUFFER = f"memref<{LENGTH}xi64>"


class RandomProgram:
    """Integer code with nothing undefined, rich in loop indices and in values of small range."""

    def __init__(self, seed):
        self.random, self.lines, self.names = Random(seed), [], 0
        self.values = {type: [] for type in TYPES}
        self.indices = []
        for type in TYPES:
            self.values[type].append(self.cast(self.load(), "i64", type))
        self.block(30, depth=0)
        body = "\n".join(self.lines)
        self.text = f"func.func @f(%in: {BUFFER}, %out: {BUFFER}) {{\n{body}\nreturn\n}}"

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def constant(self, type, number):
        return self.emit(f"arith.constant {number} : {type}")

    def binary(self, op, a, b, type):
        b = self.constant(type, b) if isinstance(b, int) else b
        return self.emit(f"arith.{op} {a}, {b} : {type}")

    def pick(self, type):
        if self.random.random() < 0.25:
            bits = self.random.choice(
                [bits for bits in (2, 4, 7, 12, 31, 63) if bits < TYPES[type]]
            )
            return self.constant(type, self.random.randrange(-(1 << bits), 1 << bits))
        return self.random.choice(self.values[type][-8:])

    def cast(self, value, source, type):
        if source == type:
            return value
        op = "trunci" if TYPES[source] > TYPES[type] else self.random.choice(("extsi", "extui"))
        op = "index_cast" if "index" in (source, type) else op
        return self.emit(f"arith.{op} {value} : {source} to {type}")

    def position(self):
        position = self.constant("index", self.random.randrange(600, 1400))
        for index in self.indices:
            stride = self.random.choice((0, 1, -1, 3, 8, None))
            stride = (
                self.binary("andi", self.pick("index"), 7, "index") if stride is None else stride
            )
            position = self.binary(
                "addi", position, self.binary("muli", index, stride, "index"), "index"
            )
        return position

    def load(self):
        return self.emit(f"memref.load %in[{self.position()}] : {BUFFER}")

    def flag(self):
        type = self.random.choice(list(TYPES))
        return self.binary(
            f"cmpi {self.random.choice(PREDICATES)},", self.pick(type), self.pick(type), type
        )

    def expression(self, type):
        a, choice = self.pick(type), self.random.randrange(10)
        if choice < 4:
            return self.binary(self.random.choice(PLAIN), a, self.pick(type), type)
        if choice == 4:
            divisor = self.random.choice((1, 2, 3, 7, 8, 100, None))
            if divisor is None:
                divisor = self.binary(
                    "addi", self.binary("andi", self.pick(type), 63, type), 1, type
                )
            return self.binary(self.random.choice(DIVISIONS), a, divisor, type)
        if choice == 5:
            amount = self.binary("andi", self.pick(type), TYPES[type] - 1, type)
            return self.binary(self.random.choice(("shli", "shrsi", "shrui")), a, amount, type)
        if choice == 6:
            return self.emit(f"arith.select {self.flag()}, {a}, {self.pick(type)} : {type}")
        source = self.random.choice(list(TYPES))
        return self.cast(
            *((self.load(), "i64") if choice == 7 else (self.pick(source), source)), type
        )

    def block(self, size, depth):
        for _ in range(size):
            type = self.random.choice([*TYPES, "index", "i64"])
            if depth < 3 and self.random.random() < 0.12:
                self.random.choice((self.loop, self.loop, self.branch, self.repeat))(type, depth)
            else:
                self.values[type].append(self.expression(type))
            if self.random.random() < 0.5:
                value = self.cast(self.values[type][-1], type, "i64")
                self.lines.append(f"memref.store {value}, %out[{self.position()}] : {BUFFER}")

    def region(self, type, depth, arguments=(), extra=""):
        outside = {key: list(values) for key, values in self.values.items()}
        for name, argument_type in arguments:
            self.values[argument_type].append(name)
        self.block(self.random.choice((1, 4, 10)), depth + 1)
        self.lines += [
            f"scf.yield {self.pick(type)}{extra} : {type}{', index' if extra else ''}",
            "}",
        ]
        self.values = outside

    def bound(self, type, mask):
        if self.random.random() < 0.5:
            return self.constant(type, self.random.randint(-1, mask))
        return self.binary("andi", self.pick(type), mask, type)

    def loop(self, type, depth):
        counter = self.random.choice(("index", "index", "index", "i64", "i8"))
        start, stop = self.bound(counter, 1), self.bound(counter, 7)
        step = self.constant(counter, self.random.choice((1, 1, 2, 3)))
        index, carried, initial = self.name(), self.name(), self.pick(type)
        header = f"scf.for {index} = {start} to {stop} step {step} iter_args({carried} = {initial})"
        result = self.emit(f"{header} -> {type}{'' if counter == 'index' else f' : {counter}'} {{")
        self.indices.append(self.cast(index, counter, "index"))
        self.region(type, depth, [(index, counter), (carried, type)])
        self.indices.pop()
        self.values[type].append(result)

    def branch(self, type, depth):
        result = self.emit(f"scf.if {self.flag()} -> {type} {{")
        self.region(type, depth)
        self.lines.append("else {")
        self.region(type, depth)
        self.values[type].append(result)

    def repeat(self, type, depth):
        initial, trips, types = self.pick(type), self.bound("index", 3), f"{type}, index"
        value, left, inner, inner_left = (self.name() for _ in range(4))
        result = self.name()
        self.lines.append(
            f"{result}:2 = scf.while ({value} = {initial}, {left} = {trips})"
            f" : ({types}) -> ({types}) {{"
        )
        again = self.binary("cmpi sgt,", left, 0, "index")
        self.lines.append(f"scf.condition({again}) {value}, {left} : {types}")
        self.lines.append(f"}} do {{ ^bb0({inner}: {type}, {inner_left}: index):")
        fewer = self.binary("subi", inner_left, 1, "index")
        self.region(type, depth, [(inner, type)], f", {fewer}")
        self.values[type].append(f"{result}#0")


@pytest.mark.parametrize("seed", range(8))
def test_random_integer_programs(seed):
    text, random = RandomProgram(seed).text, np.random.default_rng(seed)
    inputs = random.integers(-(1 << 63), 1 << 63, LENGTH) >> random.integers(0, 64, LENGTH)
    status, _, actual = run(text, inputs, expected := np.zeros(LENGTH, np.int64))
    Evaluator(parse(text, "test.mlir")).call(inputs, expected)
    assert status == 0
    np.testing.assert_array_equal(actual, expected)


def test_a_loop_with_a_64_bit_index():
    text = """func.func @f(%data: memref<4xi64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %start = memref.load %data[%c0] : memref<4xi64>
      %stop = memref.load %data[%c1] : memref<4xi64>
      %step = arith.constant 3000000000 : i64
      %sum = scf.for %i = %start to %stop step %step iter_args(%s = %step) -> i64 : i64 {
        %t = arith.addi %s, %i : i64
        scf.yield %t : i64
      }
      memref.store %sum, %data[%c0] : memref<4xi64>
      return
    }"""
    for start, stop in (-(1 << 33), 1 << 34), (5, 5):
        _, data = run(text, np.array([start, stop]))
        assert data[0] == 3_000_000_000 + sum(range(start, stop, 3_000_000_000))


def test_a_64_bit_index_may_step_past_32_bits_though_its_bounds_fit_them():
    text = """func.func @f(%bound: memref<1xi32>, %out: memref<1xi64>) {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i64
      %step = arith.constant 1000000000 : i64
      %narrow = memref.load %bound[%c0] : memref<1xi32>
      %stop = arith.extsi %narrow : i32 to i64
      %sum = scf.for %i = %zero to %stop step %step iter_args(%s = %zero) -> i64 : i64 {
        %t = arith.addi %s, %i : i64
        scf.yield %t : i64
      }
      memref.store %sum, %out[%c0] : memref<1xi64>
      return
    }"""
    _, _, out = run(text, np.array([2**31 - 1], np.int32), np.zeros(1, np.int64))
    assert out[0] == 3_000_000_000


def test_calls_pass_in_registers_what_fits_and_the_rest_on_the_stack():
    types = ["f64"] * 18 + ["i32"] * 21 + ["i64", "f32", "i8", "f64"]
    parameters = ", ".join(f"%p{n}: {type}" for n, type in enumerate(types))
    stores = "".join(
        f"""%o{n} = arith.constant {8 * n} : index
        %a{n} = arith.addi %out, %o{n} : index
        %b{n} = cluster.buffer_at %a{n} : memref<1x{type}>
        memref.store %p{n}, %b{n}[%o0] : memref<1x{type}>
        """
        for n, type in enumerate(types)
    )
    values = [n + 0.1 if type[0] == "f" else -n for n, type in enumerate(types)]
    constants = "".join(
        f"%k{n} = arith.constant {values[n]} : {type}\n" for n, type in enumerate(types)
    )
    text = f"""func.func private @g(%out: index, {parameters}) {{
      {stores}
      return
    }}
    func.func @f(%out: index) {{
      {constants}
      func.call @g(%out, {", ".join(f"%k{n}" for n in range(len(types)))})
        : (index, {", ".join(types)}) -> ()
      return
    }}"""
    status, out = run(text, np.zeros((len(types), 8), np.uint8))
    assert status == 0
    for row, type, value in zip(out, types, values, strict=True):
        dtype = np.dtype(f"{type[0]}{int(type[1:]) // 8}")
        assert row.view(dtype)[0] == dtype.type(value)


def test_a_frame_larger_than_the_stack():
    count, buffer = 400, "memref<?xf64>"
    loads = (
        f"%n{n} = arith.constant {n} : index\n%v{n} = memref.load %a[%n{n}] : {buffer}\n"
        for n in range(count)
    )
    stores = (f"memref.store %v{n}, %a[%n{count - 1 - n}] : {buffer}\n" for n in range(count))
    text = f"func.func @f(%a: {buffer}) {{\n{''.join((*loads, *stores))}return\n}}"
    (facts,) = records(lowered(text), "registers")
    assert facts["stack_bytes"] <= 768 < 2048 < facts["dram_bytes"]
    np.testing.assert_array_equal(run(text, np.arange(float(count)))[1], np.arange(count)[::-1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%x = arith.constant 1 : i48", "`i48` is not supported"),
        ("%x = arith.constant 1 : i24", "`i24` is not supported"),
        ("%x = memref.alloc() : memref<4xi8>", "`memref.alloc` cannot be lowered"),
        ("func.call @f() : () -> ()", "calls itself"),
    ],
)
def test_what_cannot_be_lowered_is_named(body, message):
    with pytest.raises(CompileError, match=message):
        lowered(f"func.func @f() {{\n{body}\nreturn\n}}")


def test_loops_nested_deeper_than_there_are_registers():
    depth = 40
    opening = "".join(
        f"""scf.for %i{n} = %zero to {"%two" if n % 16 == 0 else "%once"} step %one {{
        %sum{n + 1} = arith.addi %sum{n}, %i{n} : index
        """
        for n in range(depth)
    )
    text = f"""func.func @f(%counts: memref<?xindex>) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %two = arith.constant 2 : index
      %once = memref.load %counts[%zero] : memref<?xindex>
      %sum0 = arith.constant 1 : index
      {opening}
      %old = memref.load %counts[%sum{depth}] : memref<?xindex>
      %new = arith.addi %old, %one : index
      memref.store %new, %counts[%sum{depth}] : memref<?xindex>
      {"}" * depth}
      return
    }}"""
    _, counts = run(text, np.array([1, 0, 0, 0, 0], np.int32))
    assert counts.tolist() == [1, 1, 3, 3, 1]
