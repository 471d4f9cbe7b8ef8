"""From memrefs to flat form: bare pointers, index arithmetic and `nest.loops`."""

from xdsl.passes import ModulePass

from snitch_lowering.flatten.flatten_memrefs import FlattenMemrefsPass

PASSES: tuple[ModulePass, ...] = (FlattenMemrefsPass(),)
