"""The memory stage: from tensors to memrefs."""

from xdsl.passes import ModulePass

from snitch_lowering.memory.bufferize import BufferizePass
from snitch_lowering.memory.elide_copies import ElideCopiesPass
from snitch_lowering.memory.raise_loop_nests import RaiseLoopNestsPass

PASSES: tuple[ModulePass, ...] = (BufferizePass(), ElideCopiesPass(), RaiseLoopNestsPass())
