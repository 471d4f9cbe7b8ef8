"""Hart ids that do not start at 0, and a TCDM elsewhere."""

import subprocess
from pathlib import Path

import pytest

from snitch_isa.machine import Machine
from tests.lowering.link.test_layout import CLANG, EXAMPLES
from tests.support.command import snitchc, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

PICOBELLO = Machine(first_hart_id=1, tcdm_base=0x2000_0000)
DYNAMIC_SOFTMAX = """func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = linalg.softmax dimension(1) ins(%x : tensor<?x4xf32>) outs(%x : tensor<?x4xf32>)
      -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}"""


def described(machine, name="machine.toml"):
    Path(name).write_text(machine.to_toml())
    return f"--machine={name}"


@pytest.mark.parametrize("flags", [(), ("--resident",), ("--harts=1", "--resident")])
def test_an_executable_on_the_first_cluster_of_another_chip(flags):
    def cycles(*more):
        report = succeed("run", EXAMPLES / "dot.mlir", "--check", "--json", *flags, *more).report
        return report["calls"][0]["cycles"]

    assert 0 <= cycles(described(PICOBELLO), "--keep=kept.elf") - cycles() <= 12
    assert succeed("sim", "kept.elf", "--json").report["exit_code"] == 0


def test_other_clusters_sleep_through_an_executable():
    succeed("run", EXAMPLES / "dot.mlir", "--keep=kept.elf")
    report = snitchc("sim", "kept.elf", described(Machine(first_hart_id=9)), "--json").report
    assert "no hart can go on" in report["error"]


def test_one_object_runs_on_every_cluster():
    succeed("compile", EXAMPLES / "dense.mlir", described(PICOBELLO), "--emit=object", "-odense.o")
    for cluster in 0, 1, 15:
        first, base = 1 + 9 * cluster, 0x2000_0000 + 0x4_0000 * cluster
        start = (EXAMPLES / "from_c/start.s").read_text()
        start = start.replace("mhartid", f"mhartid\naddi s0, s0, -{first}")
        Path("start.s").write_text(start.replace("0x1001fff8", hex(base + 0x1FFF8)))
        main = (EXAMPLES / "from_c/main.c").read_text().replace("0x10000000", hex(base))
        Path("main.c").write_text(main.replace('"=r"(hart));', f'"=r"(hart)); hart -= {first};'))
        subprocess.run([*CLANG, "start.s", "main.c", "dense.o", "-o", "a.elf"], check=True)
        succeed("sim", "a.elf", described(Machine(first_hart_id=first, tcdm_base=base)))


def test_long_code_assembles_and_its_arena_is_not_in_bss():
    Path("m.mlir").write_text(DYNAMIC_SOFTMAX)
    succeed("compile", "m.mlir", "--emit=asm", "--stock-assembler", "-om.s")
    assemble = "llvm-mc -triple=riscv32 -mattr=+m,+a,+f,+d,+c,+relax -filetype=obj m.s -o stock.o"
    subprocess.run(assemble.split(), check=True)
    succeed("compile", "m.mlir", "--emit=object", "-oown.o")
    for name in "stock.o", "own.o":
        listing = subprocess.check_output(["llvm-size", "-A", name], text=True)
        sizes = {row.split()[0]: int(row.split()[1]) for row in listing.splitlines()[2:] if row}
        assert sizes[".text"] > 4096 and sizes[".dram"] >= 64 << 20 and not sizes.get(".bss")


def test_the_peripherals_lie_right_behind_a_small_tcdm():
    Path("clear.s").write_text("""
        _start: li t0, 0x100111A8; li t1, 1; sw t1, 0(t0); fence; la t0, tohost; sw t1, 0(t0)
        1: j 1b
        .data
        tohost: .dword 0
    """)
    succeed("sim", "clear.s", "--machine", EXAMPLES / "machines/small.toml")
