"""The model's source beside its code, with the cycles that each instruction took."""

from collections.abc import Iterator

from snitch_backend.execution import Execution
from snitch_backend.html.markup import Markup, section, tag
from snitch_backend.sources import Source
from snitch_isa.disassembler import disassemble_image
from snitch_lowering.dialects.cluster import BEGIN_MARK

MOST_LINES = 30_000
LONGEST_LINE = 400  # a longer one holds weights


def _source_lines(source: Source | None, marked: set[int]) -> Iterator[Markup]:
    if source is None:
        yield tag("div", "An ELF file does not carry its source.")
        return
    yield tag("div", source.name, class_="heading")
    lines = source.text.rstrip().split("\n")
    for number, line in enumerate(lines[:MOST_LINES], 1):
        shown = line[:LONGEST_LINE].rstrip() + " …" * (len(line) > LONGEST_LINE)
        kind = "marked" if number in marked else None
        yield tag("div", f"{number:>5}  {shown}", id=f"line-{number}", class_=kind)
    if len(lines) > MOST_LINES:
        yield tag("div", f"… and {len(lines) - MOST_LINES:,} more lines")


def _code_lines(execution: Execution) -> Iterator[Markup]:
    image, profile = execution.image, execution.emulator.profile()
    labels = {symbol.address: name for name, symbol in image.symbols.items()}
    dispatches = {
        symbol.address: (index, entry["name"])
        for index, entry in enumerate(execution.manifest.recorded("dispatch"))
        if (symbol := image.symbols.get(f"{BEGIN_MARK}{entry['number']}"))
    }
    cycles = {pc: sum(entry.cycles_by_cause.values()) for pc, entry in profile.items()}
    # Harts that have returned sleep outside the function, which would outshine all of it.
    function = image.symbols[execution.manifest.symbol].address
    hottest = max((count for pc, count in cycles.items() if pc >= function), default=1)
    yield tag("div", f"{'address':8} {'issues':>9} {'cycles':>10}  instruction", class_="heading")
    for count, (address, text) in enumerate(disassemble_image(image)):
        if count == MOST_LINES:
            yield tag("div", "… and more; `snitchc compile --emit asm` prints all of it")
            return
        if address in dispatches:
            index, name = dispatches[address]
            yield tag("div", f"{name}:", id=f"dispatch-{index}", class_="marked")
        elif address in labels:
            yield tag("div", f"{labels[address]}:", class_="label")
        if address not in profile:
            yield tag("div", f"{address:08x} {'':20}  {text}", class_="cold")
            continue
        entry = profile[address]
        causes = sorted(entry.cycles_by_cause.items(), key=lambda item: -item[1])
        why = ", ".join(
            f"{cause.replace('_', ' ')} {n:,}" for cause, n in causes if n and "issue" not in cause
        )
        line = f"{address:08x} {entry.issues:>9,} {cycles[address]:>10,}  {text:34} "
        heat = f"--heat:{min(cycles[address] / hottest, 1):.0%}"
        yield tag("div", line, tag("span", why, class_="cold"), style=heat)


def listing(execution: Execution, source: Source | None) -> Markup:
    marked = {entry.get("line") or 0 for entry in execution.manifest.recorded("dispatch")}
    return section(
        "Source and code",
        "Issues and cycles are summed over all harts; stalls follow each instruction. "
        "Click a marked line to find its counterpart.",
        tag(
            "div",
            tag("div", _source_lines(source, marked), class_="listing", id="source", tabindex=0),
            tag("div", _code_lines(execution), class_="listing", id="assembly", tabindex=0),
            class_="pair",
        ),
        id="code",
    )
