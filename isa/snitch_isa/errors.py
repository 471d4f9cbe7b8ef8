"""Faults in the files that `snitch_isa` reads. Each message is complete and meant for the user."""


class IsaError(Exception):
    """A machine description, assembly source or ELF file is wrong."""


class MachineError(IsaError):
    """A machine description is wrong."""


class AssemblyError(IsaError):
    """A program cannot be assembled or linked."""


class ElfError(IsaError):
    """A file is not a complete Snitch executable."""
