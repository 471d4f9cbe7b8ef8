"""The flags that `run`, `compile` and `support` share."""

import argparse
from typing import Any

_TARGET_FLAGS = ("harts", "resident", "fast_math", "machine", "tiles", "arena_bytes")


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected an integer that is not negative, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def add_compiler_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("compiler").add_argument
    add("--entry", metavar="NAME", help="the function (default: the only public one, else main)")
    add("--harts", metavar="N", type=positive, help="compute harts to use (default: all)")
    add("--resident", action="store_true", help="the operands are already in the TCDM")
    add("--fast-math", action="store_true", help="assume no NaN, infinity or signed zero")
    add("--machine", metavar="FILE", help="a TOML machine description")
    add("--tiles", metavar="FILE", help="a TOML file of tile sizes, by the name of the dispatch")
    add(
        "--arena-bytes",
        metavar="N",
        type=positive,
        help="DRAM for buffers of dynamic size (default: 64 MiB)",
    )


def target_flags(args: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `make_target`."""
    return {name: getattr(args, name) for name in _TARGET_FLAGS}
