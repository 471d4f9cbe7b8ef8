"""Convolutions, with their padding made explicit, in the forms that IREE has."""

from math import prod
from typing import Any

from snitch_backend.importers.onnx_layer.elements import (
    Unsupported,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.windows import halves, windows
from snitch_backend.importers.onnx_layer.values import END, Size, Value


@rule("Conv")
def convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    taps = [w.fixed(d) for d in range(2, w.rank)]
    axes = windows(x, taps, **sliding)
    if len(axes) > 3:
        raise Unsupported("it is supported with up to 3 spatial axes")
    if None not in (x.shape[1], w.shape[1]) and x.fixed(1) != w.fixed(1) * group:
        raise Unsupported(
            f"its input has {x.shape[1]} channels, but its weights and `group` do not"
        )
    pads = [axis.before for axis in axes] + [axis.after for axis in axes]
    plain: dict[str, Any] = {
        "auto_pad": "NOTSET",
        "kernel_shape": taps,
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": pads,
    }
    if not all(isinstance(pad, int) for pad in pads):
        padded = x.pad([axis.pads() for axis in axes])
        return g.again(padded, w, bias, **plain | {"pads": None})[0]
    if group > 1 and len(axes) == 1:
        lifted = {key: [1, *plain[key]] for key in ("kernel_shape", "strides", "dilations")}
        lifted["pads"] = [0, pads[0], 0, pads[1]]
        return g.again(x.unsqueeze(2), w.unsqueeze(2), bias, **plain | lifted)[0].squeeze(2)
    if group > 1 and len(axes) == 3:
        xs, ws = (v.split(d, [v.fixed(d) // group] * group) for v, d in ((x, 1), (w, 0)))
        y = g.concat([g.again(*pair, group=1)[0] for pair in zip(xs, ws, strict=True)], 1)
        return y if bias is None else y + bias.along(1, y.rank)
    return g.keep(**plain)[0]


def _spread(x: Value, axis: int, stride: int) -> Value:
    """With `stride - 1` zeros after each element along `axis`."""
    if stride == 1:
        return x
    sizes = x.sizes
    spread = x.unsqueeze(axis + 1).pad([(0, stride - 1), *[(0, 0)] * (x.rank - axis - 1)])
    return spread.reshape(*sizes[:axis], sizes[axis] * stride, *sizes[axis + 1 :])


@rule("ConvTranspose")
def transposed_convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    auto_pad: str,
    **sliding: Any,
) -> Value:
    """A convolution by the mirrored weights, over the input spread out by the strides."""
    taps = [w.fixed(d) for d in range(2, w.rank)]
    axes = windows(x, taps, "VALID" if auto_pad == "VALID" else "NOTSET", **sliding)
    pads: list[tuple[Size, Size]] = []
    for d, axis in enumerate(axes):
        extra = output_padding[d] if output_padding else 0
        before, after = axis.before, axis.after
        if output_shape or auto_pad.startswith("SAME"):
            total = axis.reach + extra - axis.stride
            if output_shape:
                total += x.fixed(2 + d) * axis.stride - output_shape[d - len(axes)]
            before, after = (
                halves(total, auto_pad) if total > 0 else (0, total if output_shape else 0)
            )
        x = _spread(x, 2 + d, axis.stride)
        pads.append((axis.reach - 1 - before, axis.reach - axis.stride + extra - after))
    inputs, outputs = w.fixed(0) // group, w.fixed(1)
    mirrored = w.reshape(group, inputs, outputs, prod(taps)).slice(3, -1, -END, -1)
    w = mirrored.transpose(0, 2, 1, 3).reshape(group * outputs, inputs, *taps)
    return x.pad(pads).op("Conv", w, bias, group=group, dilations=[a.dilation for a in axes])
