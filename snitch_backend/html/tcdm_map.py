"""Where each dispatch keeps its buffers in the TCDM."""

from snitch_backend.html.markup import Markup, color, section, tag
from snitch_lowering.link.manifest import Manifest

TICKS = 4
NARROWEST_LABEL = 0.04


def tcdm_map(manifest: Manifest) -> Markup:
    machine, buffers = manifest.machine, manifest.recorded("tcdm")
    if resident := manifest.resident_bytes:
        offset = machine.scratch_bytes - resident
        buffers.append({"name": "resident operands", "offset": offset, "bytes": resident})
    top = max((buffer["offset"] + buffer["bytes"] for buffer in buffers), default=0)
    shown_bytes = 1 << (max(top, TICKS * 1024) - 1).bit_length()
    names = manifest.dispatch_names
    rows: dict[str, list[Markup]] = {"whole call": []}
    colors: dict[str, str] = {}
    for buffer in buffers:
        name, offset, size = buffer["name"], buffer["offset"], buffer["bytes"]
        fill = colors.setdefault(name, color(len(colors)))
        left, width = offset / shown_bytes, size / shown_bytes
        block = tag(
            "span",
            name if width >= NARROWEST_LABEL else "",
            style=f"left:{left:.3%};width:{width:.3%};background:{fill}",
            title=f"{name}: {offset:#x} to {offset + size:#x} ({size:,} B)",
        )
        row = names.get(buffer.get("dispatch", -1), "whole call")
        rows.setdefault(row, []).append(block)
    bars = ((tag("span", name), tag("div", blocks, class_="map")) for name, blocks in rows.items())
    ticks = (tag("span", f"{n * shown_bytes // TICKS // 1024} KiB") for n in range(TICKS + 1))
    return section(
        "TCDM",
        f"The call uses {manifest.scratch_bytes:,} of the {machine.scratch_bytes:,} B under the "
        "stacks. Point at a buffer for its name and offsets.",
        tag("div", bars, tag("span"), tag("div", ticks, class_="ticks"), class_="bars"),
        id="tcdm",
    )
