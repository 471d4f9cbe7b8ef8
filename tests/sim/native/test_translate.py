import os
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
    "models.py": "from snitch_sim.model import Model",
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
    (tmp_path / "snitch_sim" / "native" / "declarations.pxi").write_text("")
    for name, text in SOURCES.items():
        (tmp_path / "snitch_sim" / name).write_text(text)
    return tmp_path


def test_annotations_become_declarations(root):
    body = translate(root, root / "out").read_text()
    assert "cdef public u64[8] table" in body and "cdef bint _hidden" in body
    assert "cpdef int step(self, int kind, u32 shift) except" in body
    assert "cdef inline u64 peek(self) noexcept" in body
    assert "cdef u64 bit" in body and "if kind == 1:" in body
    assert "1ULL << shift" in body and "<u32>(bit & 1099511627775ULL)" in body


def test_only_a_change_writes_the_file_again(root):
    source = translate(root, root / "out")
    os.utime(source, (0, 0))
    assert translate(root, root / "out").stat().st_mtime == 0
    (root / "snitch_sim" / "kinds.py").write_text(SOURCES["kinds.py"].replace("40", "41"))
    assert "2199023255551ULL" in translate(root, root / "out").read_text()


def test_two_modules_cannot_define_one_name(root):
    twin = SOURCES["model.py"] + "from snitch_sim.model import Model"
    (root / "snitch_sim" / "models.py").write_text(twin)
    with pytest.raises(NameError, match="both define `Model`"):
        translate(root, root / "out")
