"""The memory stage: from tensors to memrefs. `place_buffers` runs later, once dispatches exist."""

from xdsl.passes import ModulePass

from lowering.memory.bufferize import BufferizePass
from lowering.memory.elide_copies import ElideCopiesPass
from lowering.memory.raise_loop_nests import RaiseLoopNestsPass

PASSES: tuple[ModulePass, ...] = (BufferizePass(), ElideCopiesPass(), RaiseLoopNestsPass())
