import io
import json

import pytest

from snitch_sim.reports import annotated_disassembly, perfetto, stall_table
from tests.support.assembly import DMA_WAIT, TCDM, frep, run, transfer


@pytest.fixture(scope="module")
def traced():
    trace = io.StringIO()
    code = {
        0: "chain:\n" + frep(10, "fadd.d fa0, fa0, fa1"),
        8: transfer("x", TCDM, 128, 4, (128, 256)) + DMA_WAIT,
    }
    return run(code, "x: .zero 512", trace=trace, timeline=True), trace.getvalue()


def test_the_table_adds_up(traced):
    emulator, _ = traced
    rows = {
        line.split()[0]: line.split()[1:] for line in stall_table(emulator.counters()).split("\n")
    }
    assert rows["total"] == [str(emulator.cycles)] * 9
    assert rows["fp_issue"][0] == "11" and rows["DMA:"][0] == "512"


def test_the_disassembly_shows_where_a_chain_stalls(traced):
    lines = annotated_disassembly(traced[0]).splitlines()
    line = next(line for line in lines[lines.index("chain:") :] if "fadd.d" in line)
    assert line.split()[1] == "10" and "dependency" in line


def test_the_trace_has_each_issue_in_order(traced):
    emulator, trace = traced
    rows = [line.split() for line in trace.splitlines()]
    additions = [int(row[0]) for row in rows if row[2] == "fpss" and row[5] == "fadd.d"]
    assert additions == list(range(additions[0], additions[0] + 40, 4))
    issued = sum(hart.instructions for hart in emulator.counters().harts)
    assert sum(row[2] == "core" for row in rows) == issued


def test_the_timeline_has_loops_transfers_and_barriers(traced):
    events = json.loads(perfetto(traced[0].spans))["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    bars = {(tracks[e["tid"]], e["name"].split(",")[0]): e["dur"] for e in events if e["ph"] == "X"}
    assert 37 <= bars["hart 0 FPU", "frep 10 x 1"] <= 40
    assert bars["DMA", "4 x 128 B"] >= 8 and bars["hart 3", "barrier"] > 30
