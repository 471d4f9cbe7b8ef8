"""The caller's options as the compiler's target."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from snitch_backend.errors import InputError
from snitch_backend.files import StrPath, file_name, read_toml
from snitch_backend.plan_files import Plans, read_plans
from snitch_isa.machine import MAX_FILE_BYTES, Machine
from snitch_lowering.target import Target

Tiles = Mapping[str, Sequence[int]]
MachineDescription = Mapping[str, Any] | StrPath
Link = StrPath | list[StrPath] | tuple[StrPath, ...]
"""Assembly or objects, which define functions that the model only declares."""


class Options(TypedDict, total=False):
    """The keywords of `compile`, for the functions that pass them on."""

    entry: str | None
    harts: int | None
    resident: bool
    fast_math: bool
    bounds_checks: bool
    no_asserts: bool
    machine: MachineDescription | None
    tiles: Tiles | StrPath | None
    plans: Plans | StrPath | None
    arena_bytes: int | None
    dims: Mapping[str, int] | None
    link: Link | None


def _machine(description: MachineDescription | None) -> Machine:
    if description is None or isinstance(description, Mapping):
        return Machine.from_table(description or {})
    file_name(description)
    return Machine.load(description)


def _tiles(tiles: Tiles | StrPath | None) -> dict[str, list[int]]:
    place = "tiles"
    if tiles is not None and not isinstance(tiles, Mapping):
        place, tiles = str(tiles), read_toml(tiles, MAX_FILE_BYTES)
    for name, sizes in (tiles or {}).items():
        if not isinstance(sizes, list | tuple) or not all(type(n) is int and n >= 0 for n in sizes):
            raise InputError(
                f"{place}: `{name}` must be a list of integers, a size or 0 for each loop"
            )
    return {name: list(sizes) for name, sizes in (tiles or {}).items()}


def on_machine(target: Target, machine: Machine) -> Target:
    """The same options for another machine, if they suit it."""
    harts, most = target.harts, machine.compute_harts
    if harts is not None and not (type(harts) is int and 1 <= harts <= most):
        raise InputError(f"cannot use {harts} harts; the machine has 1 to {most} compute harts")
    room = machine.dram_bytes // 2
    arena = target.arena_bytes if "arena_bytes" in target.given else min(Target.arena_bytes, room)
    if not (type(arena) is int and 0 < arena <= room):
        raise InputError(f"the arena must have 1 to {room:,} B, half of the DRAM")
    return replace(target, machine=machine, arena_bytes=arena)


def make_target(
    *,
    harts: int | None = None,
    resident: bool = False,
    fast_math: bool = False,
    bounds_checks: bool = False,
    no_asserts: bool = False,
    machine: MachineDescription | None = None,
    tiles: Tiles | StrPath | None = None,
    plans: Plans | StrPath | None = None,
    arena_bytes: int | None = None,
    trace: bool = False,
    varying: Collection[str] = (),
) -> Target:
    """If the machine's `compute_harts` is among the `varying` keys, `harts` is not yet judged."""
    flags = {"resident": resident or None, "fast_math": fast_math or None, "harts": harts}
    flags |= {"bounds_checks": bounds_checks or None, "no_asserts": no_asserts or None}
    flags |= {"machine": machine, "tiles": tiles, "plans": plans, "arena_bytes": arena_bytes}
    target = Target(
        machine=_machine(machine),
        harts=harts,
        resident=bool(resident),
        fast_math=bool(fast_math),
        bounds_checks=bool(bounds_checks),
        no_asserts=bool(no_asserts),
        trace=trace,
        arena_bytes=Target.arena_bytes if arena_bytes is None else arena_bytes,
        tiles=_tiles(tiles),
        plans=read_plans(plans),
        given=frozenset(name for name, value in flags.items() if value is not None),
    )
    return target if "compute_harts" in varying else on_machine(target, target.machine)
