import runpy
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[3] / "sim" / "snitch_sim" / "native"
translate = runpy.run_path(str(NATIVE / "translate.py"))["translate"]

SOURCES = {
    "kinds.py": """
from enum import IntEnum, auto
MASK = (1 << 40) - 1
class Kind(IntEnum):
    FIRST = 0
    SECOND = auto()
""",
    "model.py": """
from typing import Annotated
from snitch_sim.kinds import MASK, Kind
from snitch_sim.native import inline, u32, u64
class Model:
    def __init__(self) -> None:
        self.table: Annotated[list[u64], 2 * 4] = [0] * 8
        self._hidden: bool = False
    def step(self, kind: Kind, shift: u32) -> None:
        if kind == Kind.SECOND:
            return
        bit: u64 = 1 << shift
        self.table[0] = u32(bit & MASK)
    @inline
    def peek(self) -> u64:
        return self.table[0]
""",
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "snitch_sim" / "native").mkdir(parents=True)
    (tmp_path / "snitch_sim" / "native" / "__init__.pxd").write_text("")
    for name, text in SOURCES.items():
        (tmp_path / "snitch_sim" / name).write_text(text)
    return tmp_path


def test_annotations_become_declarations(root):
    [(name, source)] = translate(root, root / "out")
    declarations, body = source.with_suffix(".pxd").read_text(), source.read_text()
    assert name == "snitch_sim.model"
    assert "cdef public u64[8] table" in declarations and "cdef bint _hidden" in declarations
    assert "cpdef int step(self, int kind, u32 shift) except" in declarations
    assert "cdef inline u64 peek(self)" in declarations and "peek" not in body
    assert "cdef u64 bit" in body and "if kind == 1:" in body
    assert "1ULL << shift" in body and "<u32>(bit & 1099511627775ULL)" in body


def test_only_changed_files_are_written_again(root):
    [(_, source)] = translate(root, root / "out")
    declared_at = source.with_suffix(".pxd").stat().st_mtime_ns
    (root / "snitch_sim" / "kinds.py").write_text(SOURCES["kinds.py"].replace("40", "41"))
    list(translate(root, root / "out"))
    assert "2199023255551ULL" in source.read_text()
    assert source.with_suffix(".pxd").stat().st_mtime_ns == declared_at
