"""What a payload expands to: which instructions, and what is kept out of the loop."""

import pytest
from xdsl.dialects.builtin import UnitAttr

from snitch_lowering.analysis.arithmetic import EXACT_ATTRIBUTE
from snitch_lowering.expand import estimated_cycles, expand_payload, issue_cycles, why_not_packed
from snitch_lowering.read import parse
from snitch_lowering.target import Target
from tests.support.float_math import FUNCTIONS


def payload(body, element="f32"):
    """A block with inputs %x and %y and the output %acc."""
    text = f"func.func @f(%x: $, %y: $, %acc: $) -> $ {{\n{body}\nreturn %r : $\n}}"
    return parse(text.replace("$", element), "payload").body.block.first_op.body.block


def mnemonics(block, lanes=1, **options):
    body = expand_payload(block, lanes, Target(**options)).body
    return [op.mnemonic.data for op in body.ops if op.name == "fpu.instruction"]


@pytest.mark.parametrize(
    ("element", "lanes", "fused"),
    [("f64", 1, "fmadd.d"), ("f32", 2, "vfmac.s"), ("f16", 4, "vfmac.h")],
)
def test_multiply_accumulate_is_one_instruction(element, lanes, fused):
    block = payload("%p = arith.mulf %x, %y : $\n%r = arith.addf %acc, %p : $", element)
    assert mnemonics(block, lanes) == [fused]


def test_a_streamed_addend_is_not_overwritten():
    block = payload("%p = arith.mulf %x, %x : $\n%r = arith.addf %y, %p : $")
    assert mnemonics(block, 2) == ["vfmul.s", "vfadd.s"]


def test_fast_math_makes_a_maximum_one_instruction():
    block = payload("%r = arith.maximumf %x, %acc : $")
    assert len(mnemonics(block, 2)) > 1
    assert mnemonics(block, 2, fast_math=True) == ["vfmax.s"]
    assert mnemonics(payload("%r = arith.maximumf %x, %y fastmath<nnan> : $"), 2) == ["vfmax.s"]


@pytest.mark.parametrize(
    ("name", "f64", "f32"),
    [
        ("exp", 26, 14),
        ("tanh", 30, 19.5),
        ("logistic", 31, 20),
        ("erf", 45, 20),
        ("rsqrt", 40, 24),
    ],
)
def test_the_functions_of_networks_stay_on_the_fp_side(name, f64, f32):
    for element, lanes, most_cycles in (("f64", 1, f64), ("f32", 2, f32)):
        block = payload(FUNCTIONS[name].body, element)
        assert expand_payload(block, lanes, Target()).fp_only
        assert estimated_cycles(block, lanes) <= most_cycles


def test_the_work_on_a_uniform_divisor_is_not_done_for_each_element():
    def cycles(body):
        block = payload(body)
        expanded = expand_payload(block, 2, Target(), uniform=[block.args[1]]).body
        varying = {expanded.args[0]}
        for op in expanded.ops:
            varying.update(() if varying.isdisjoint(op.operands) else op.results)
        return sum(issue_cycles(op, Target()) for op in expanded.ops if varying & set(op.results))

    assert cycles("%r = arith.divf %x, %y : $") == 7
    assert cycles("%r = arith.divf %x, %y fastmath<arcp> : $") == 1


def test_an_estimate_does_not_depend_on_those_before_it():
    body = "%p = arith.mulf %x, %y : $\n%r = arith.addf %acc, %p : $"
    fusible, exact = payload(body, "f64"), payload(body, "f64")
    exact.last_op.prev_op.attributes[EXACT_ATTRIBUTE] = UnitAttr()
    assert [estimated_cycles(block, 1) for block in (fusible, exact)] == [1, 2]


def test_reasons_against_packing():
    assert "math.sin" in why_not_packed(payload("%r = math.sin %x : $"), 2)
    assert "i32" in why_not_packed(payload("%r = arith.addi %x, %y : $", "i32"), 2)


def test_the_payload_is_left_as_it_was():
    block = payload(FUNCTIONS["logistic"].body)
    before = str(block.parent_op())
    expand_payload(block, 2, Target()).discard()
    assert str(block.parent_op()) == before
