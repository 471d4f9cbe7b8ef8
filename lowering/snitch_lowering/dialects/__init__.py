"""Our own dialects, for the stages between flat buffers and RISC-V."""

from collections.abc import Callable

from xdsl.ir import Dialect

from snitch_lowering.dialects import cluster, fpu, nest, stream


def _riscv_snitch() -> Dialect:
    from snitch_lowering.riscv.dialect import snitch_dialect

    return snitch_dialect()


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "cluster": lambda: cluster.Cluster,
    "fpu": lambda: fpu.Fpu,
    "nest": lambda: nest.Nest,
    "riscv_snitch": _riscv_snitch,
    "ssr": lambda: stream.Ssr,
}
"""Factories for a context. The last three add to xDSL's what those lack, such as dynamic bounds."""
