"""Have IREE lower the text, in limited time, and tell which node it is that IREE fails on."""

import re
from collections.abc import Callable

from snitch_backend.importers.iree_opt import LONGEST_CAUSE, Refused, run_passes
from snitch_backend.importers.mlir import ONNX_PASSES
from snitch_backend.importers.onnx_layer.text import Text, quoted

_LOCATION = re.compile(r" loc\((?:[^()]|\([^()]*\))*\)")
_ALIAS = re.compile(r'^(#loc\d*) = loc\((?:"node":(\d+):0)?.*\n', re.MULTILINE)
_UNNAMED = re.compile(r"\s*(?:%\S+ = )?(?:\^|arith\.|math\.|linalg\.(?:yield|index)|tensor\.empty)")
"""The reader gives these the names of the op around them, or they need none."""


def _with_names(linalg: str, text: Text) -> str:
    """Put each node's name in place of its number, and drop all other locations."""
    names = {
        f" loc({alias})": f" loc({quoted(text.origins[int(number) - 1].name)})"
        for alias, number in _ALIAS.findall(linalg)
        if number and int(number)
    }

    def named(line: str) -> str:
        return _LOCATION.sub(lambda m: "" if _UNNAMED.match(line) else names.get(m[0], ""), line)

    return "".join(map(named, _ALIAS.sub("", linalg).splitlines(keepends=True)))


def lower(module: str, text: Text) -> str:
    """Raises `Refused`."""
    linalg = _with_names(run_passes(module.encode(), ONNX_PASSES, "--mlir-print-debuginfo"), text)
    return linalg + text.resources(linalg)


def first_failing(count: int, module_of_first: Callable[[int], str]) -> int:
    """Bisect for the node that IREE crashes or hangs on. It fails on all `count` of them."""
    passing, failing = 0, count
    while failing - passing > 1:
        middle = (passing + failing) // 2
        try:
            run_passes(module_of_first(middle).encode(), ONNX_PASSES)
            passing = middle
        except Refused:
            failing = middle
    return failing - 1


def explain(refusal: Refused, text: Text, origin: int) -> str:
    _, description, forms = text.origins[origin - 1]
    detail = "" if refusal.operator else f": {str(refusal)[:LONGEST_CAUSE]}"
    return (
        f"IREE cannot import the operator {description} with these types and attributes "
        f"({', '.join(forms)}){detail}; express it with other operators"
    )
