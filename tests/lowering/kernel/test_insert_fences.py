"""Random chains of nests and scalar accesses on shared buffers, under the emulator's checks."""

import random

import numpy as np
import pytest

from tests.lowering.kernel.kernels import DTYPES, ONE_HART
from tests.support.running import run_checked


def program(seed):
    """The text of a function on three square buffers, and its arguments."""
    choose = random.Random(seed)
    element, side = choose.choice(["f64", "f64", "f32"]), choose.choice([2, 5, 6, 8, 13])
    square = f"memref<{side}x{side}x{element}>"
    names = (f"%t{number}" for number in range(1000))

    def generic(maps, buffers, body):
        loops = "i, j, k" if "k" in "".join(maps) else "i, j"
        kinds = ", ".join(['"parallel"', '"parallel"', '"reduction"'][: loops.count(",") + 1])
        affine = ", ".join(f"affine_map<({loops}) -> ({results})>" for results in maps)
        values = ", ".join(f"%v{number}: {element}" for number in range(len(buffers)))
        inputs = f"{', '.join(buffers[:-1])} : {', '.join([square] * (len(buffers) - 1))}"
        return f"""linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}}
            ins({inputs}) outs({buffers[-1]} : {square}) {{
          ^bb0({values}):
            {" ".join(f"{line} : {element}" for line in body.split(";"))}
            linalg.yield %r : {element}
          }}"""

    def statement(depth):
        a, b, c = choose.sample(["%a", "%b", "%c"], 3)
        place, name = choose.choice(["%zero, %one", "%last, %last"]), next(names)
        match choose.randrange(9 if depth < 2 else 7):
            case 0:
                return f"linalg.fill ins(%value : {element}) outs({a} : {square})"
            case 1:
                return generic(["j, i", "i, j"], [a, b], "%r = arith.negf %v0")
            case 2:
                return generic(
                    ["i, j"] * 3, [a, b, choose.choice([a, c])], "%r = arith.subf %v0, %v1"
                )
            case 3:
                body = "%m = arith.minnumf %v0, %v1; %r = arith.maxnumf %m, %v2"
                return generic(["i, k", choose.choice(["k, j", "j, k"]), "i, j"], [a, b, c], body)
            case 4:
                return generic(["k, j", "i, j"], [a, b], "%r = arith.addf %v0, %v1")
            case 5:
                return generic(["i, 0", "0, j", "i, j"], [a, b, c], "%r = arith.addf %v0, %v1")
            case 6:
                load = f"{name} = memref.load {a}[{place}] : {square}"
                return f"{load}\n memref.store {name}, {b}[%zero, %zero] : {square}"
            case 7:
                return f"scf.for {name} = %zero to %two step %one {{\n{block(depth + 1)}\n}}"
            case _:
                return f"scf.if %flag {{\n{block(depth + 1)}\n}} else {{\n{block(depth + 1)}\n}}"

    def block(depth):
        return "\n".join(statement(depth) for _ in range(choose.randint(1, 2) if depth else 5))

    constants = {"zero": 0, "one": 1, "two": 2, "last": side - 1}
    text = f"""func.func @main(%a: {square}, %b: {square}, %c: {square}, %flag: i1) {{
      {" ".join(f"%{name} = arith.constant {n} : index" for name, n in constants.items())}
      %value = arith.constant 1.0 : {element}
      {block(0)}
      return
    }}"""
    buffers = np.random.default_rng(seed).integers(-2, 3, (3, side, side)).astype(DTYPES[element])
    return text, [*buffers, np.bool_(seed % 2)]


@pytest.mark.parametrize("seed", range(8))
def test_accesses_appear_in_program_order(seed):
    text, arguments = program(seed)
    run_checked(text, *arguments, **ONE_HART)
