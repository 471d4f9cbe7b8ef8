"""The ways in which a run can fail."""

from collections.abc import Callable

from snitch_isa.machine import Machine


def place_of(number: int, machine: Machine) -> tuple[int, int]:
    """A hart's cluster and its index there, from its number (see `snitch_sim.shared.clocks`)."""
    return divmod(number, machine.harts + 1)


def _hart_name(number: int, machine: Machine) -> str:
    cluster, index = place_of(number, machine)
    return f"hart {index}" + f" of cluster {cluster}" * (machine.clusters > 1)


class EmulationError(Exception):
    """`str()` gives the whole message, with the place once the emulator has filled it in."""

    kind = "error"

    def __init__(
        self,
        reason: str,
        hart: int | None = None,
        pc: int | None = None,
        other: tuple[int, int] | None = None,
    ) -> None:
        """`other` is the hart and PC of a second instruction, which `reason` calls the other."""
        super().__init__(reason)
        self.reason = reason
        self.hart = hart
        self.pc = pc
        self.other = other
        self.cluster = 0
        self.cycle: int | None = None
        self.details = ""

    def locate(self, cycle: int, describe: Callable[[int], str], machine: Machine) -> None:
        """Add the cycle and the instructions, which `describe` words from their PCs.

        The models give a hart's number. From here on, `hart` is its index in `cluster`.
        """
        self.cycle = cycle
        lines = [f"{self.kind} in cycle {cycle}: {self.reason}"]
        if self.hart is not None and self.pc is not None:
            lines.append(f"  {_hart_name(self.hart, machine)} at {describe(self.pc)}")
            self.cluster, self.hart = place_of(self.hart, machine)
        if self.other is not None:
            hart, pc = self.other
            lines.append(f"  the other: {_hart_name(hart, machine)} at {describe(pc)}")
        self.args = ("\n".join(lines) + self.details,)


class BadProgram(EmulationError):
    """The program cannot be loaded, or lacks a symbol that was asked for."""


class Misuse(EmulationError):
    """The program broke a rule that the hardware does not enforce."""

    kind = "misuse"


class Trap(EmulationError):
    kind = "trap"


class Deadlock(EmulationError):
    kind = "deadlock"


class Runaway(EmulationError):
    kind = "runaway"


class Unsupported(EmulationError):
    """The program uses a part of the hardware that is not modelled."""

    kind = "unsupported feature"
