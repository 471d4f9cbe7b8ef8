"""How a window slides along each spatial axis of a convolution or a pooling."""

from collections.abc import Sequence
from typing import NamedTuple

from snitch_backend.importers.onnx_layer.elements import Unsupported
from snitch_backend.importers.onnx_layer.values import Size, Value, maximum


class Window(NamedTuple):
    size: Size
    """Of the input."""
    taps: int
    stride: int
    dilation: int
    before: Size
    after: Size

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def windows(self, ceil: bool = False) -> Size:
        """With `ceil`, the last may stick out of the padding, but must not start in it."""
        last = self.size + self.before + self.after - self.reach
        if not ceil:
            return last // self.stride + 1
        count = (last + self.stride - 1) // self.stride + 1
        starts_inside = (self.size + self.before - 1) // self.stride + 1
        return count - maximum(count - starts_inside, 0)

    def pads(self, ceil: bool = False) -> tuple[Size, Size]:
        """With which all the windows fit, and no more of them."""
        if not ceil:
            return self.before, self.after
        end = (self.windows(ceil) - 1) * self.stride + self.reach
        return self.before, maximum(end - self.size - self.before, 0)


def halves(total: Size, auto_pad: str) -> tuple[Size, Size]:
    """What `SAME_UPPER` and `SAME_LOWER` put before and after."""
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def windows(
    x: Value,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
) -> list[Window]:
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Unsupported(f"`auto_pad` = {auto_pad} is not supported")
    rank, found = len(kernel_shape), []
    for d, taps in enumerate(kernel_shape):
        size, stride = x.size(2 + d), strides[d] if strides else 1
        window = Window(size, taps, stride, dilations[d] if dilations else 1, 0, 0)
        if auto_pad.startswith("SAME"):
            last = 0 if stride == 1 else (size - 1) % stride
            before, after = halves(maximum(window.reach - 1 - last, 0), auto_pad)
        else:
            before, after = (pads[d], pads[rank + d]) if pads and auto_pad != "VALID" else (0, 0)
        found.append(window._replace(before=before, after=after))
    return found
