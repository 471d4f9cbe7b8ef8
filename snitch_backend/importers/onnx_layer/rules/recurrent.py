"""RNN, GRU and LSTM: one product for the inputs of all steps, and then a loop over the steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from snitch_backend.importers.onnx_layer.control import scan
from snitch_backend.importers.onnx_layer.elements import (
    INT64,
    Unsupported,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.values import END, Value

Activation = Callable[[Value], Value]

_PARAMETERS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    **{"LeakyRelu": (0.01,), "ThresholdedRelu": (1.0,), "Elu": (1.0,)},
    **{"Affine": (1.0, 0.0), "ScaledTanh": (1.0, 1.0), "HardSigmoid": (0.2, 0.5)},
}
"""The defaults of the alpha and the beta that each takes."""
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def activate(name: str, parameters: Sequence[float], x: Value) -> Value:
    if name == "Affine":
        return parameters[0] * x + parameters[1]
    if name == "ScaledTanh":
        return parameters[0] * (parameters[1] * x).op("Tanh")
    return x.op(name, **dict(zip(("alpha", "beta"), parameters, strict=False)))


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each that takes an alpha or a beta uses up the next one."""
    supplies, found = (iter(alphas), iter(betas)), []
    for given in names:
        if (name := next((n for n in _PARAMETERS if n.lower() == given.lower()), None)) is None:
            raise Unsupported(f"`activations` has {given}; use one of {', '.join(_PARAMETERS)}")
        parameters = [
            next(s, default) for s, default in zip(supplies, _PARAMETERS[name], strict=False)
        ]
        found.append(partial(activate, name, parameters))
    return found


@dataclass(frozen=True)
class _Cell:
    """One direction. A step gives the next states, from the input's share of each gate."""

    recurrence: Value
    activations: list[Activation]
    clip: float | None
    inner_bias: Value | None
    """A GRU's, which is added before the reset gate applies."""
    peepholes: list[Value] | None
    coupled: bool

    def _activated(self, which: int, x: Value) -> Value:
        return self.activations[which](
            x if self.clip is None else x.op("Clip", -self.clip, self.clip)
        )

    def rnn(self, x: Value, h: Value) -> list[Value]:
        return [self._activated(0, x + h @ self.recurrence)]

    def gru(self, x: Value, h: Value) -> list[Value]:
        size = self.recurrence.fixed(0)
        for_gates, for_candidate = x.split(1, [2 * size, size])
        if self.inner_bias is None:
            gate_weights, weights = self.recurrence.split(1, [2 * size, size])
            update, reset = self._activated(0, for_gates + h @ gate_weights).split(1, [size] * 2)
            remembered = (reset * h) @ weights
        else:
            gates, remembered = (h @ self.recurrence).split(1, [2 * size, size])
            update, reset = self._activated(0, for_gates + gates).split(1, [size] * 2)
            remembered = reset * (remembered + self.inner_bias)
        return [(1 - update) * self._activated(1, for_candidate + remembered) + update * h]

    def lstm(self, x: Value, h: Value, c: Value) -> list[Value]:
        shares = (x + h @ self.recurrence).split(1, [self.recurrence.fixed(0)] * 4)

        def gate(n: int, cell: Value) -> Value:
            return self._activated(
                0, shares[n] + self.peepholes[n] * cell if self.peepholes else shares[n]
            )

        admitted = gate(0, c)
        c = (1 - admitted if self.coupled else gate(2, c)) * c + admitted * self._activated(
            1, shares[3]
        )
        return [gate(1, c) * self.activations[2](c), c]


def _over_time(
    step: Callable[..., list[Value]], inputs: Value, start: list[Value], lengths: Value | None
) -> list[Value]:
    """The last states, and the first state of every step. Past its length, a sequence gives 0."""

    def body(time: Value, states: list[Value]) -> list[Value]:
        new = step(inputs.take(time), *states)
        if lengths is None:
            return [*new, new[0]]
        running = (time < lengths).unsqueeze(1)
        return [*map(running.where, new, states), running.where(new[0], 0)]

    results = scan(inputs.graph, inputs.size(0), start, body, start[:1])
    if lengths is not None:
        results[:-1] = [(lengths > 0).unsqueeze(1).where(state, 0) for state in results[:-1]]
    return results


def _backward(x: Value, lengths: Value | None) -> Value:
    return x.slice(0, -1, -END, -1) if lengths is None else x.op("ReverseSequence", lengths)


@rule("RNN", "GRU", "LSTM")
def recurrence(
    g: Graph,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    *,
    direction: str,
    layout: int,
    hidden_size: int = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Value]:
    kind, size = g.node.op_type, r.fixed(2)
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    each = len(_USUAL[kind])
    functions = _activations(
        activations or _USUAL[kind] * len(backward), activation_alpha, activation_beta
    )
    x, lengths = x.move_axis(0, layout), lengths and lengths.cast(INT64)
    directions: list[list[Value]] = []
    for d, is_backward in enumerate(backward):
        ordered = _backward(x, lengths) if is_backward else x
        inputs = ordered.reshape(x.size(0) * x.size(1), x.size(2)) @ w.take(d).transpose(1, 0)
        inner_bias = x.like(0) if linear_before_reset else None
        if bias is not None:
            outer, inner = bias.take(d).split(0, [r.fixed(1)] * 2)
            if linear_before_reset:
                inner, inner_bias = (
                    inner.slice(0, 0, 2 * size).pad([(0, size)]),
                    inner.slice(0, 2 * size),
                )
            inputs = inputs + (outer + inner)
        cell = _Cell(
            r.take(d).transpose(1, 0),
            functions[d * each : (d + 1) * each],
            clip,
            inner_bias,
            peepholes.take(d).split(0, [size] * 3) if peepholes else None,
            bool(input_forget),
        )
        start = [
            g.full([x.size(1), size], 0, x.dtype) if state is None else state.take(d, layout)
            for state in (h, c)[: 1 + (kind == "LSTM")]
        ]
        inputs = inputs.reshape(x.size(0), x.size(1), r.fixed(1))
        *states, y = _over_time(getattr(cell, kind.lower()), inputs, start, lengths)
        directions.append([_backward(y, lengths) if is_backward else y, *states])
    ys, *states = zip(*directions, strict=True)
    y = g.stack(ys, 1)
    return [y.move_axis(2, 0) if layout else y, *(g.stack(each, layout) for each in states)]
