"""Softmax, and products over a cache that one token is appended to."""

import numpy as np
import pytest

from snitch_backend.arrays import DTYPES
from snitch_lowering.printing import module_text
from tests.lowering.graph.test_stage import assert_same_meaning, count
from tests.support.running import compiled, lowered, run_checked

LOWEST = {"f64": "0xFFF0000000000000", "f32": "0xFF800000", "f16": "0xFC00"}


def softmax(shape, element="f32", axis=1, summed_axis=None, then="", start=None, results="%y"):
    """As front ends write it. `then` goes on from `%q` to `%r`."""
    whole, every = f"tensor<{shape[0]}x{shape[1]}x{element}>", "affine_map<(i, j) -> (i, j)>"

    def generic(name, inputs, output, body, kinds=("parallel", "parallel")):
        values, types, maps = zip(*inputs, output, strict=True)
        block = ", ".join(f"%v{n}: {element}" for n in range(len(values)))
        return f"""{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
            iterator_types = {str(list(kinds)).replace("'", '"')}}}
            ins({", ".join(values[:-1])} : {", ".join(types[:-1])})
            outs({values[-1]} : {types[-1]}) {{
          ^bb0({block}):
            {body.replace("$", element)}
            linalg.yield %r : {element}
          }} -> {types[-1]}"""

    def per_row(name, along, source, op, first):
        row, at = f"tensor<{shape[1 - along]}x{element}>", f"affine_map<(i, j) -> ({'ji'[along]})>"
        kinds = ["reduction" if d == along else "parallel" for d in range(2)]
        output, body = (f"{name}_start", row, at), f"%r = arith.{op} %v0, %v1 : $"
        text = f"""{name}_first = arith.constant {first} : {element}
          {name}_empty = tensor.empty() : {row}
          {name}_start = linalg.fill ins({name}_first : {element})
            outs({name}_empty : {row}) -> {row}
          {generic(name, [(source, whole, every)], output, body, kinds)}"""
        return text, (name, row, at)

    x, e, new = ((name, whole, every) for name in ("%x", "%e", "%new"))
    largest, m = per_row("%m", axis, "%x", "maximumf", start or LOWEST[element])
    total, s = per_row("%s", axis if summed_axis is None else summed_axis, "%e", "addf", "0.0")
    last = f"%{'q' if then else 'r'} = arith.divf %v0, %v1 : $\n{then}"
    types = ", ".join([whole] * len(results.split(",")))
    return f"""func.func @main(%x: {whole}) -> ({types}) {{
      %new = tensor.empty() : {whole}
      {largest}
      {generic("%e", [x, m], new, "%d = arith.subf %v0, %v1 : $ %r = math.exp %d : $")}
      {total}
      {generic("%y", [e, s], new, last)}
      return {results} : {types}
    }}"""


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({}, {"at_most_zero", "maxnumf", "sum_of_powers"}),
        ({"axis": 0}, {"at_most_zero", "maxnumf", "sum_of_powers"}),
        ({"shape": (1, 90)}, {"at_most_zero", "maxnumf", "sum_of_powers"}),
        ({"then": "%r = math.roundeven %q : $"}, {"at_most_zero", "maxnumf"}),
        ({"shape": (2, 20000), "element": "f16"}, {"at_most_zero", "maxnumf"}),
        ({"summed_axis": 0}, {"at_most_zero"}),
        ({"start": "0.0"}, {"at_most_zero"}),
        ({"results": "%y, %e"}, {"at_most_zero"}),
    ],
)
def test_each_step_leans_only_on_what_holds(changes, found):
    text = module_text(lowered(softmax(**{"shape": (24, 24), **changes}), "graph"))
    assert {word for word in ("at_most_zero", "maxnumf", "sum_of_powers") if word in text} == found


@pytest.mark.parametrize(
    ("shape", "element", "axis"),
    [((16, 64), "f32", 1), ((19, 75), "f32", 1), ((40, 21), "f32", 0), ((9, 30), "f64", 1)],
)
def test_softmax_with_masks_infinities_and_nans(shape, element, axis):
    program = compiled(softmax(shape, element, axis))
    x = np.random.default_rng(0).uniform(-9, 9, shape).astype(DTYPES[element])
    x[1, 5:], x[2, 3] = -np.inf, -95
    for place, value in [(0, 0), (4, np.nan), (4, np.inf), (slice(None), -np.inf)]:
        changed = x.copy()
        changed.swapaxes(1, axis)[6, place] = value
        with np.errstate(invalid="ignore"):
            powers = np.exp((changed - changed.max(axis, keepdims=True)).astype(np.longdouble))
            wanted = powers / powers.sum(axis, keepdims=True)
        info = np.finfo(x.dtype)
        np.testing.assert_allclose(
            program(changed), wanted, 6 * info.eps, 3 * info.smallest_subnormal
        )


def test_softmax_takes_under_30_cycles_a_word():
    assert run_checked(softmax((16, 256)), harts=1, resident=True).cycles < 30 * 16 * 128


def step(cached, result="%out", queries=1):
    """Products with the keys and with the values, which here are one cache of 2 heads."""
    total = "?" if cached == "?" else cached + 1
    cache, new, whole = (f"tensor<2x{n}x32xf32>" for n in (cached, 1, total))
    query, scores = f"tensor<2x{queries}x32xf32>", f"tensor<2x{queries}x{total}xf32>"
    types = {"%out": query, "%out, %whole": f"{query}, {whole}"}[result]
    size = "%n" if cached == "?" else ""
    return f"""func.func @main(%q: {query}, %cache: {cache}, %new: {new}) -> ({types}) {{
      %one = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %whole = tensor.concat dim(1) %cache, %new : ({cache}, {new}) -> {whole}
      %n = tensor.dim %whole, %one : {whole}
      %e = tensor.empty({size}) : {scores}
      %none = linalg.fill ins(%zero : f32) outs(%e : {scores}) -> {scores}
      %s = linalg.batch_matmul_transpose_b ins(%q, %whole : {query}, {whole})
          outs(%none : {scores}) -> {scores}
      %out = linalg.batch_matmul ins(%s, %whole : {scores}, {whole}) outs(%q : {query}) -> {query}
      return {result} : {types}
    }}"""


def step_arguments(cached, queries=1):
    shapes = [(2, n, 32) for n in (queries, cached, 1)]
    return [np.random.default_rng(s).integers(-2, 3, s).astype(np.float32) for s in shapes]


def copies_cache(text):
    return "insert_slice %cache" in module_text(lowered(text, "graph"))


@pytest.mark.parametrize(("declared", "cached"), [(99, 99), ("?", 70), ("?", 0)])
def test_a_cache_is_read_where_it_lies(declared, cached):
    text, arguments = step(declared), step_arguments(cached)
    assert not copies_cache(text)
    assert count(assert_same_meaning(text, *arguments), "memref.copy") <= 1
    run_checked(text, *arguments, rtol=0, atol=0)


@pytest.mark.parametrize("text", [step(99, "%out, %whole"), step(99, queries=64), step(7)])
def test_a_cache_is_copied_if_it_is_returned_or_reused_or_small(text):
    assert copies_cache(text)


def grouped_scores(queries, groups):
    """The keys of 2 heads are scaled, and repeated for each head of their group."""
    keys, repeated = "tensor<2x40x16xf32>", f"tensor<2x{groups}x40x16xf32>"
    sizes = (f"{queries}x16", "40x16", f"{queries}x40")
    query, heads, scores = (f"tensor<{2 * groups}x{size}xf32>" for size in sizes)
    return f"""func.func @main(%q: {query}, %k: {keys}, %s: {scores}) -> {scores} {{
      %factor = arith.constant dense<0.75> : {keys}
      %scaled = arith.mulf %k, %factor : {keys}
      %e = tensor.empty() : {repeated}
      %each = linalg.broadcast ins(%scaled : {keys}) outs(%e : {repeated}) dimensions = [1]
      %heads = tensor.collapse_shape %each [[0, 1], [2], [3]] : {repeated} into {heads}
      %r = linalg.batch_matmul_transpose_b ins(%q, %heads : {query}, {heads})
          outs(%s : {scores}) -> {scores}
      return %r : {scores}
    }}"""


@pytest.mark.parametrize(("queries", "groups", "generics"), [(1, 1, 1), (1, 4, 2), (8, 1, 2)])
def test_keys_are_never_repeated_and_are_scaled_once(queries, groups, generics):
    module = lowered(text := grouped_scores(queries, groups), "graph")
    assert count(module, "linalg.generic") == generics
    assert f"tensor.empty() : tensor<2x{groups}x40x16" not in module_text(module)
    run_checked(text)
