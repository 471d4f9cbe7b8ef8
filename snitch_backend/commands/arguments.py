"""The flags that the commands which compile a model share."""

import argparse
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from snitch_backend.commands.console import UsageError
from snitch_backend.errors import InputError

if TYPE_CHECKING:  # It loads the compiler, which `snitchc sim` does without.
    from snitch_backend.options import Options

_TARGET_FLAGS = (
    "harts",
    "resident",
    "fast_math",
    "bounds_checks",
    "no_asserts",
    "machine",
    "tiles",
    "plans",
    "arena_bytes",
)


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected an integer that is not negative, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _add_dim_flag(parser: argparse.ArgumentParser) -> None:
    def named_size(text: str) -> tuple[str, int]:
        name, _, size = text.rpartition("=")
        if not name or not size.isdecimal():
            raise argparse.ArgumentTypeError(f"expected NAME=N, such as batch=1, not {text!r}")
        return name, int(size)

    parser.add_argument(
        "--dim",
        metavar="NAME=N",
        type=named_size,
        action="append",
        default=[],
        help="fix a named dynamic axis of an ONNX model; repeat for more",
    )


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Fail before the long work if a file cannot be written, or would replace another."""
    taken = {os.path.realpath(path): path for path in inputs if path is not None}
    for path in (path for path in outputs if path is not None):
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder; name a file")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise InputError(f"cannot write {path}: the folder {folder} does not exist")
        is_device = os.path.exists(path) and not os.path.isfile(path)
        if (real := os.path.realpath(path)) in taken and not is_device:
            raise UsageError(f"{path} would overwrite {taken[real]}; choose another name")
        taken[real] = path


def add_compiler_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("compiler").add_argument
    add("--entry", metavar="NAME", help="the function (default: the only public one, else main)")
    add("--harts", metavar="N", type=positive, help="compute harts to use (default: all)")
    add("--resident", action="store_true", help="the operands are already in the TCDM")
    add("--fast-math", action="store_true", help="assume no NaN, infinity or signed zero")
    add("--bounds-checks", action="store_true", help="stop at an access that is out of bounds")
    add("--no-asserts", action="store_true", help="drop the model's own cf.assert ops")
    add("--machine", metavar="FILE", help="a machine description, or upstream's .json")
    add("--tiles", metavar="FILE", help="a TOML file of tile sizes, by the name of the dispatch")
    add("--plans", metavar="FILE", help="plans that tune wrote, or that you edited")
    add(
        "--arena-bytes",
        metavar="N",
        type=positive,
        help="DRAM for buffers of dynamic size (default: 64 MiB)",
    )


def target_flags(args: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `make_target`."""
    return {name: getattr(args, name) for name in _TARGET_FLAGS}


def add_model(parser: argparse.ArgumentParser, help: str = "an MLIR or ONNX file") -> None:
    """One model, and all that says how to compile it."""
    parser.add_argument("model", metavar="MODEL", help=help)
    _add_dim_flag(parser)
    parser.add_argument(
        "--link",
        metavar="FILE",
        action="append",
        default=[],
        help="assembly or an object that defines a function which the model only declares",
    )
    add_compiler_flags(parser)


def model_options(args: argparse.Namespace) -> "Options":
    own = {"entry": args.entry, "dims": dict(args.dim), "link": args.link}
    return cast("Options", own | target_flags(args))


def model_files(args: argparse.Namespace) -> tuple[str | None, ...]:
    """Those that the flags of `add_model` name."""
    return args.model, args.machine, args.tiles, args.plans, *args.link
