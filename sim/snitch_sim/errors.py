"""The ways in which a run can fail."""

from collections.abc import Callable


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
        self.cycle: int | None = None
        self.details = ""

    def locate(self, cycle: int, describe: Callable[[int], str]) -> None:
        """Add the cycle and the instructions, which `describe` words from their PCs."""
        self.cycle = cycle
        lines = [f"{self.kind} in cycle {cycle}: {self.reason}"]
        if self.pc is not None:
            lines.append(f"  hart {self.hart} at {describe(self.pc)}")
        if self.other is not None:
            lines.append(f"  the other: hart {self.other[0]} at {describe(self.other[1])}")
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
