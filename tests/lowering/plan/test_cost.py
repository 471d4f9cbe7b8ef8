"""The cost model against the emulator."""

import pytest

from tests.support.networks import Network, matrix_product
from tests.support.running import compiled


def sum_of_two(n):
    net = Network()
    inputs = [(net.tensor(n), "i"), (net.tensor(n), "i")]
    total = net.generic("i", inputs, (net.empty([n]), "i"), ["%r = arith.addf %x0, %x1"])
    return net.text(total), net.arguments


@pytest.mark.parametrize(
    "model",
    [
        lambda: matrix_product(61, 70, 53),
        lambda: matrix_product(64, 48, 80, "f32"),
        lambda: matrix_product(1, 300, 420),
        lambda: matrix_product(1, 397, 410, transposed=True),
        lambda: matrix_product(1, 200, 400, transposed=True, constant=True),
        lambda: sum_of_two(20_000),
    ],
)
def test_the_estimate_is_within_a_tenth(model):
    text, arguments = model()
    program = compiled(text)
    (dispatch,) = program._manifest.recorded("dispatch")
    assert dispatch["estimated_cycles"] == pytest.approx(program.run(*arguments).cycles, rel=0.1)
