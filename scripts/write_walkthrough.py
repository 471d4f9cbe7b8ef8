"""Write docs/walkthrough.md, which takes one layer through the pipeline.

python -m scripts.write_walkthrough
"""

import re
import textwrap
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from snitch_backend.compiler import read_source
from snitch_backend.options import make_target
from snitch_backend.sources import source_of_file
from snitch_lowering.pipeline import PIPELINE, lower
from snitch_lowering.printing import module_text

ROOT = Path(__file__).parents[1]
MODEL = "examples/layer.mlir"
PAGE = ROOT / "docs/walkthrough.md"
WIDTH = 104

_INTRODUCTION = f"""\
# A layer through the compiler

This page follows `{MODEL}` through every [stage](architecture.md#stages).
[glossary.md](glossary.md) explains the words. `python -m scripts.write_walkthrough` writes the page
from the compiler's own output, and `snitchc compile {MODEL} --emit STAGE` prints any
stage in full. Here locations are left out, and `...` stands for omitted lines.
"""

_ENDING = f"""\
## Linking and running

The linker adds the weights, start-up code and a manifest, and writes an [ELF](elf-format.md). The
emulator sees only that and the machine description. `snitchc run {MODEL} --check` does
all of it, and compares the result with what the reference evaluator computes from core form.
"""

_INDEX_ARITHMETIC = re.compile(
    r"%\w+ = (arith\.(constant.*|.*: index|.*: i1)$|\"?cluster\.(assume|address_of|buffer_at))"
)
_CLAUSE = re.compile(
    r" (?=iterator_types|ins\(|outs\(|affine_map|\w+ = [a#]|-> |iter_args|%\w+ = %\w+[,)]"
    r"|estimated_|attributes|%\w+: memref)"
)
_OP_NAME = re.compile(r'\s*(?:%[^=]*= )?"?([a-z_0-9]+\.[\w.]+)?')

Lines = list[str]


def _whole(lines: Lines) -> Lines:
    return lines


def _without_arithmetic(lines: Lines) -> Lines:
    return [line for line in lines if not _INDEX_ARITHMETIC.search(line)]


def _outline(lines: Lines) -> Lines:
    """Without the payloads of nests, which the stage before has shown."""
    text = "\n".join(_without_arithmetic(lines))
    nest = r'^( *)("nest\.loops"\([^)]*\)).*\n(?:\1[ ^}].*\n)*?\1\}\) : .*$'
    return re.sub(nest, r"\1\2 ...", text, flags=re.MULTILINE).splitlines()


def _attributes(lines: Lines) -> Lines:
    found = re.findall(r"[\w.]+ = #(?:cluster\.plan|nest\.schedule)<.*?\}>", "\n".join(lines))
    return [line for attribute in found for line in ("...", attribute)] + ["..."]


def _around(pattern: str, before: int, after: int) -> Callable[[Lines], Lines]:
    def excerpt(lines: Lines) -> Lines:
        lines = _shortened(_without_arithmetic(lines))
        first = next(n for n, line in enumerate(lines) if re.search(pattern, line))
        part = "\n".join(lines[max(first - before, 0) : first + after + 1])
        return ["...", *textwrap.dedent(part).splitlines(), "..."]

    return excerpt


def _shortened(lines: Lines) -> Lines:
    """Of a long run of one op, the first two and the last."""
    kept: Lines = []
    for name, group in groupby(lines, lambda line: (m := _OP_NAME.match(line)) and m[1]):
        run = list(group)
        gap = run[0][: -len(run[0].lstrip())] + "..."
        kept += [*run[:2], gap, run[-1]] if name and len(run) > 4 else run
    return kept


STAGES: dict[str, tuple[str, Callable[[Lines], Lines]]] = {
    "read": (
        """The reader accepts what front ends write, and leaves *core form*. Every op on whole
        tensors is a `linalg.generic`: loops, an indexing map for each operand, and a scalar
        *payload*. The product has a parallel loop over the rows and a reduction over the
        columns.""",
        _whole,
    ),
    "graph": (
        """The addition and the maximum are fused into one generic, so the tensor between them is
        gone. The constant of zeros has become a scalar, and a fill that starts the sum.""",
        _whole,
    ),
    "memory": (
        """Tensors become buffers. The sum is accumulated in the buffer that was filled, since
        nothing else needs the zeros.""",
        _whole,
    ),
    "flatten": (
        """In *flat form* a buffer is a bare pointer, and the caller passes one for the result. Each
        generic is a *nest*, with strides in the place of maps. `static_sizes` lists the loops'
        bounds, then each operand's offset and strides: the product runs over 64 x 32, and W starts
        at 0 with the strides 32 and 1.""",
        _whole,
    ),
    "dispatch": (
        """The nests share their loop over the 64 rows, so they form one *dispatch*, which is tiled
        as a whole. It is a function, so that equal layers share their plan and their code. The
        three nests have become one with three regions: `init` starts each sum from its bias, the
        payload adds a product, and `finish` takes the maximum.""",
        _whole,
    ),
    "plan": (
        """The planner chooses tiles that fit the TCDM, the buffers for them, and how many harts
        share each loop ([tiling.md](tiling.md)). It asks the kernel scheduler what each choice
        would cost. It changes no op: the *plan* and the nest's *schedule* are attributes.""",
        _attributes,
    ),
    "cluster": (
        """The plan is applied. In *hart form* the eight compute harts take the first branch and run
        nests on their shares of a tile, while the DMA hart takes the second and fetches the next
        tiles. Barriers order the two. Here the tiles cut the sums, so `finish` is a nest of its own
        after the last tile. Scalar arithmetic and payloads are left out.""",
        _outline,
    ),
    "kernel": (
        """In *stream form* a nest is loops of FPU instructions. Their operands come from streams,
        which `ssr.configure` sets up. A hart works on several rows side by side, so that no
        multiply-add waits for the one before it. This is the product's inner loop, without index
        arithmetic.""",
        _around(r"\} \{frep", 13, 0),
    ),
    "riscv": (
        """The back end selects instructions and allocates registers. Reading `ft0`, `ft1` or `ft2`
        takes the next element of a stream. `frep_outer` has the sequencer repeat the loop, which
        leaves the integer core free.""",
        _around(r"frep_outer", 0, 5),
    ),
}


def _function_lines(text: str) -> Lines:
    """The module's body."""
    body = text[text.index(">} {\n") + 5 : text.rindex("\n}")]
    body = re.sub(r" loc\(#loc\d+\)", "", body)
    return textwrap.dedent(body).splitlines()


def _listing(lines: Lines) -> str:
    """Long lines are broken before a clause or an attribute, where MLIR allows it."""
    broken: Lines = []
    for line in lines:
        indent = line[: -len(line.lstrip())] + "    "
        first, *clauses = _CLAUSE.split(line)
        broken.append(first)
        for clause in clauses:
            if len(broken[-1]) + len(clause) < WIDTH:
                broken[-1] += " " + clause
            else:
                broken.append(indent + clause)
    return "\n".join(["```mlir", *broken, "```"])


def _paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), WIDTH, break_on_hyphens=False)


def page() -> str:
    texts: dict[str, str] = {}
    module = read_source(source_of_file(ROOT / MODEL), None, make_target())
    lower(module, observer=lambda stage, module: texts.update({stage: module_text(module)}))
    blocks = [_INTRODUCTION.strip(), _listing((ROOT / MODEL).read_text().splitlines())]
    for stage, passes in PIPELINE.items():
        prose, excerpt = STAGES[stage]
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(step.name for step in passes))
        listing = _listing(excerpt(_function_lines(texts[stage])))
        blocks += [f"## {stage}", _paragraph(prose), listing, _paragraph(f"Passes: {names}.")]
    return "\n\n".join([*blocks, _ENDING])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
