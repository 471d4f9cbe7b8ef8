"""Our own dialects, for the stages between flat buffers and RISC-V."""

from collections.abc import Callable

from xdsl.ir import Dialect

from snitch_lowering.dialects import chip, cluster, fpu, nest, stream


def _rv() -> Dialect:
    """It needs xDSL's RISC-V dialect, which a compile that prints no IR never loads."""
    from snitch_lowering.dialects.rv import Rv

    return Rv


DIALECTS: dict[str, Callable[[], Dialect]] = {
    "chip": lambda: chip.Chip,
    "cluster": lambda: cluster.Cluster,
    "fpu": lambda: fpu.Fpu,
    "nest": lambda: nest.Nest,
    "rv": _rv,
    "ssr": lambda: stream.Ssr,
}
"""Factories for a context."""
