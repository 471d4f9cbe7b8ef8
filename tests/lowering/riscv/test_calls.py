"""Pieces of the hart form, moved into functions of their own, still give the right results."""

import random

import pytest
from xdsl.dialects import arith, func, scf
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.dialects import cluster
from tests.lowering.kernel.kernels import ONE_HART
from tests.lowering.kernel.test_insert_fences import program
from tests.support.running import run_checked


def outline(module, op):
    inside = list(op.walk())
    used = dict.fromkeys(v for o in inside for v in o.operands if not op.is_ancestor(v.owner))
    constants = [value for value in used if isinstance(value.owner, arith.ConstantOp)]
    passed = [value for value in used if value not in constants]
    body = Block(arg_types=[value.type for value in passed])
    values = dict(zip(passed, body.args, strict=True))
    body.add_ops([*(v.owner.clone(values) for v in constants), op.clone(values), func.ReturnOp()])
    name = f"piece{len(module.ops)}"
    Rewriter.replace_op(op, func.CallOp(name, passed, []))
    callee = func.FuncOp(name, (body.arg_types, ()), Region(body), "private")
    Rewriter.insert_op(callee, InsertPoint.at_end(module.body.block))


def outliner(seed):
    choose = random.Random(seed)

    def visit(module, block):
        for op in list(block.ops):
            stays = any(isinstance(o, cluster.MarkOp | cluster.CheckOp) for o in op.walk())
            if op.regions and not op.results and not stays and choose.random() < 0.6:
                outline(module, op)
            elif isinstance(op, scf.IfOp | scf.ForOp):
                for inner in (inner for region in op.regions for inner in region.blocks):
                    visit(module, inner)

    def observe(stage, module):
        if stage == "cluster":
            entry = next(op for op in module.ops if isinstance(op, func.FuncOp))
            harts = [op for op in entry.body.block.ops if isinstance(op, scf.IfOp)][-1]
            for region in harts.regions:
                visit(module, region.block)
            assert any(isinstance(op, func.CallOp) for op in module.walk())

    return observe


@pytest.mark.parametrize(("seed", "options"), [(0, ONE_HART), (1, ONE_HART), (2, {}), (3, {})])
def test_outlined_pieces_keep_their_order_and_their_streams(seed, options):
    text, arguments = program(seed)
    run_checked(text, *arguments, observer=outliner(seed), **options)
