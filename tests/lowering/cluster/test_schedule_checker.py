"""The checker passes right programs, and finds the faults that these tests put into them."""

from textwrap import dedent

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snitch_lowering.cluster import apply_plans
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp, NestYieldOp
from snitch_lowering.read import parse
from tests.support import schedule_checker
from tests.support.networks import Network
from tests.support.running import compiled, lowered
from tests.support.schedule.accesses import ScheduleError
from tests.support.schedule.footprints import footprint, overlap
from tests.support.schedule_checker import check_schedule

NUMBERS = 0, 1, 2, 3, 8, 16, 32, 64, 128, 4096
LOAD = "cluster.dma_start %x_at to %tile_at bytes %c64"
LOAD_OTHER = "cluster.dma_start %x_at to %other_at bytes %c64"
STORE = "cluster.dma_start %tile_at to %y_at bytes %c64"
WAIT, BARRIER = "cluster.dma_wait", "cluster.barrier"
READ, WRITE = "memref.load %tile[%hart] : {T}", "memref.store %c0, %tile[%hart] : {T}"
TILE = 'memref<?xindex, "tcdm">'


def nest(buffer, writes=False, payload=""):
    """On the 8 bytes of `buffer` that belong to the hart."""
    return f"""
    "{NestOp.name}"({buffer}, %share) <{{
        static_sizes = array<i64: 2, {-(1 << 63)}, 1>, parallel_loops = array<i64: 1>,
        operandSegmentSizes = array<i32: {int(not writes)}, {int(writes)}, 1>}}> ({{}}, {{
    ^bb0(%i: index, %element: index):
      {payload}
      {NestYieldOp.name} {"%i : index" * writes}
    }}, {{}}) : ({TILE}, index) -> ()"""


def check(compute, dma, callee=()):
    """A program in hart form. `%tile` and `%other` are neighbours of 64 bytes."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in NUMBERS)
    names = f"""
        {constants}
        %hart = cluster.hart_id
        %share = arith.muli %hart, %c2 : index
        %x_at = cluster.address_of %x : memref<64xindex>
        %y_at = cluster.address_of %y : memref<64xindex>
        %tile_at = cluster.address_of %scratch : memref<?xi8, "tcdm">
        %other_at = arith.addi %tile_at, %c64 : index
        %across_at = arith.addi %tile_at, %c32 : index
        %tile = cluster.buffer_at %tile_at : {TILE}
        %other = cluster.buffer_at %other_at : {TILE}"""
    parameters = '%x: memref<64xindex>, %y: memref<64xindex>, %scratch: memref<?xi8, "tcdm">'
    types = '(memref<64xindex>, memref<64xindex>, memref<?xi8, "tcdm">) -> ()'
    compute, dma, callee = (
        "\n".join(lines).replace("{T}", TILE) for lines in (compute, dma, callee)
    )
    text = f"""
    func.func private @callee({parameters}) {{ {names} \n {callee} \n func.return }}
    func.func @main({parameters}) attributes {{snitch.scratch_bytes = 128}} {{
      {names}
      %computes = arith.cmpi slt, %hart, %c8 : index
      scf.if %computes {{ {compute} }} else {{ {dma} }}
      func.return
    }}""".replace("CALL", f"func.call @callee(%x, %y, %scratch) : {types}")
    module = parse(dedent(text), "<hart form>")
    if not callee:
        module.body.block.first_op.detach()
    check_schedule(module)


def when(value, *lines):
    """A branch on the first element of `%x`."""
    return [
        "%flag = memref.load %x[%c0] : memref<64xindex>",
        f"%taken = arith.cmpi eq, %flag, %c{value} : index",
        "scf.if %taken {",
        *lines,
        "}",
    ]


def wait_for(count):
    return [f"%id = arith.addi %base, %c{count} : index", f"{WAIT} for %id"]


def ring_barrier(release):
    return f'"{cluster.RingBarrierOp.name}"() {"<{release}>" * release} : () -> ()'


def carried(*lines):
    """A loop in which a sum into `%tile` goes on. `lines` stand around the nest, which is `...`."""
    part = nest("%tile", True).replace("<{", "<{carried, ", 1)
    body = [part if line is ... else line for line in lines]
    return ["scf.for %trip = %c0 to %c1 step %c1 {", *body, "}"]


BASE = "%base = cluster.dma_completed"
GATHER = nest("%other", True, "%g = memref.load %tile[%element] : {T}")
ACROSS = "cluster.dma_start %x_at to %across_at bytes %c64"
LATER = [BARRIER, nest("%tile", True), BARRIER, BARRIER, nest("%tile")]

# For each: a right program, the same with a fault, and the message.
FAULTS = {
    "a dropped wait": (
        ([BARRIER, nest("%tile")], [LOAD, WAIT, BARRIER]),
        ([BARRIER, nest("%tile")], [LOAD, BARRIER, WAIT]),
        "race",
    ),
    "a dropped barrier": (
        ([nest("%tile", True), BARRIER], [BARRIER, STORE, WAIT]),
        ([nest("%tile", True)], [STORE, WAIT]),
        "race",
    ),
    "a barrier that one hart skips": (([BARRIER], [BARRIER]), ([BARRIER], []), "deadlock: only"),
    "a load behind a store": (
        ([], [STORE, WAIT, LOAD_OTHER, WAIT]),
        ([], [STORE, LOAD_OTHER, WAIT]),
        "deadlock.*behind",
    ),
    "a copy from DRAM to DRAM": (
        ([], [LOAD, WAIT, STORE, WAIT]),
        ([], ["cluster.dma_start %x_at to %y_at bytes %c64", WAIT]),
        "DRAM to DRAM",
    ),
    "a store of what is still being loaded": (
        ([], [LOAD_OTHER, STORE, WAIT]),
        ([], [LOAD, STORE, WAIT]),
        "race",
    ),
    "overlapping tiles": (
        ([], [LOAD, LOAD_OTHER, WAIT]),
        ([], [LOAD, ACROSS, WAIT]),
        "overlapping",
    ),
    "a tile over a live buffer": (
        (LATER, [BARRIER, BARRIER, LOAD_OTHER, WAIT, BARRIER]),
        (LATER, [BARRIER, BARRIER, ACROSS, WAIT, BARRIER]),
        "live buffer",
    ),
    "a tile past the scratch space": (
        ([], [LOAD_OTHER, WAIT]),
        ([], [LOAD_OTHER.replace("%c64", "%c128"), WAIT]),
        "outside",
    ),
    "a return before the last store": (([], [STORE, WAIT]), ([], [STORE]), "returns while"),
    "a wait for too low an id": (
        ([BARRIER, nest("%other")], [BASE, LOAD_OTHER, LOAD, *wait_for(1), BARRIER, WAIT]),
        ([BARRIER, nest("%other")], [BASE, LOAD, LOAD_OTHER, *wait_for(1), BARRIER, WAIT]),
        "race",
    ),
    "a wait for too high an id": (
        ([], [BASE, LOAD, *wait_for(1)]),
        ([], [BASE, LOAD, *wait_for(2)]),
        "not been launched",
    ),
    "an id that is read too early": (
        ([], [STORE, WAIT, BASE]),
        ([], [STORE, BASE, WAIT]),
        "may be anything",
    ),
    "an empty transfer": (
        ([], [LOAD + " rows %c64, %c64, %c1", WAIT]),
        ([], [LOAD + " rows %c64, %c64, %c0", WAIT]),
        "0 rows",
    ),
    "a ring barrier that releases too little": (
        ([nest("%tile"), nest("%other"), ring_barrier(True)], [BARRIER, LOAD, WAIT]),
        ([nest("%other"), nest("%tile"), ring_barrier(True)], [BARRIER, LOAD, WAIT]),
        "race",
    ),
    "a sum that starts before its tile has arrived": (
        ([BARRIER, *carried(...)], [LOAD, WAIT, BARRIER]),
        (carried(BARRIER, ...), [LOAD, WAIT, BARRIER]),
        "race",
    ),
    "a sum that ends after its tile has left": (
        ([*carried(...), BARRIER], [BARRIER, STORE, WAIT]),
        (carried(..., BARRIER), [BARRIER, STORE, WAIT]),
        "race",
    ),
    "a race in a callee": (
        (["CALL"], [LOAD, WAIT, BARRIER], [BARRIER, READ]),
        (["CALL"], [LOAD, WAIT, BARRIER], [READ, BARRIER]),
        "race",
    ),
    "a race that depends on data": (
        (when(1, BARRIER, READ), when(1, LOAD, WAIT, BARRIER)),
        (when(1, READ, BARRIER), when(1, LOAD, WAIT, BARRIER)),
        "race",
    ),
    "a tile that arrives in a gather's table": (
        ([GATHER.replace("%other", "%tile", 1)], [LOAD_OTHER, WAIT]),
        ([GATHER], [LOAD, WAIT]),
        "race",
    ),
    "a gather from what other harts write": (
        ([WRITE, BARRIER, GATHER], [BARRIER]),
        ([WRITE, GATHER], []),
        "race",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found(name):
    right, wrong, message = FAULTS[name]
    check(*right)
    with pytest.raises(ScheduleError, match=message):
        check(*wrong)


@pytest.mark.parametrize("kind", [cluster.DmaWaitOp, cluster.BarrierOp])
def test_a_compiled_network_needs_its_waits_and_barriers(kind):
    net = Network()
    x = net.tensor(1, 200)
    for k, n in (200, 240), (240, 161):
        x = net.product(x, net.tensor(n, k, constant=True), transposed=True)
    module = lowered(net.text(x), "cluster")
    for op in [op for op in module.walk() if isinstance(op, kind)]:
        op.detach()
    with pytest.raises(ScheduleError):
        check_schedule(module)


def test_every_compile_and_every_call_of_a_dynamic_program_is_checked(monkeypatch):
    calls, follow = [], schedule_checker.Run.follow
    monkeypatch.setattr(
        schedule_checker.Run, "follow", lambda run, given: calls.append(given) or follow(run, given)
    )
    program = compiled("""
    func.func @main(%x: memref<?xf64>, %value: f64) {
      linalg.fill ins(%value : f64) outs(%x : memref<?xf64>)
      return
    }""")
    assert {0, 1} < {size for _, size, _ in calls}
    program.run(np.zeros(1234), 2.5)
    assert calls[-1][1:] == [1234, 2.5]


STEPS = st.lists(st.tuples(st.integers(1, 4), st.integers(-24, 24)), max_size=3)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), STEPS, st.integers(0, 40)), min_size=2, max_size=2))
def test_footprints_overlap_if_their_bytes_do(pair):
    sets, footprints, lows = [], [], []
    for item_bytes, steps, start in pair:
        found = set(range(start, start + item_bytes))
        for count, stride in steps:
            found = {address + n * stride for address in found for n in range(count)}
        sets.append(found)
        footprints.append(footprint(item_bytes, *zip(*steps, strict=True)))
        lows.append(start - footprints[-1].lead_bytes)
        assert (lows[-1], lows[-1] + footprints[-1].span_bytes) == (min(found), max(found) + 1)
    assert overlap(*footprints, lows[1] - lows[0]) == bool(sets[0] & sets[1])


def test_tiles_that_are_placed_over_a_kept_buffer_are_found(monkeypatch):
    net = Network()
    kept = net.product(net.tensor(1, 40), net.tensor(40, 32))
    between = net.product(net.tensor(32, 200), net.tensor(200, 60))
    text = net.text(net.product(kept, between))
    lowered(text, "cluster")
    tile_area = apply_plans.tile_area
    monkeypatch.setattr(apply_plans, "tile_area", lambda module: range(len(tile_area(module))))
    with pytest.raises(ScheduleError):
        lowered(text, "cluster")
