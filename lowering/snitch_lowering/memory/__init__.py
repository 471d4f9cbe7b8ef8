"""The memory stage: from tensors to memrefs."""

from xdsl.passes import ModulePass

from snitch_lowering.memory.bufferize import BufferizePass
from snitch_lowering.memory.carry_sums import CarrySumsPass
from snitch_lowering.memory.elide_copies import ElideCopiesPass
from snitch_lowering.memory.mark_independent_loops import MarkIndependentLoopsPass
from snitch_lowering.memory.raise_loop_nests import RaiseLoopNestsPass
from snitch_lowering.memory.split_outputs import SplitOutputsPass

PASSES: tuple[ModulePass, ...] = (
    BufferizePass(),
    ElideCopiesPass(),
    CarrySumsPass(),
    RaiseLoopNestsPass(),
    SplitOutputsPass(),
    MarkIndependentLoopsPass(),
)
