"""Convolutions with padded tiles, changed layouts and shifted copies, against ONNX's answers."""

import numpy as np
import onnx
import pytest

from tests.corpus.networks import classified, residual, separable
from tests.corpus.onnx_net import Net
from tests.support.running import compiled


def pooled(net, x):
    return net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def flattened(net, x):
    return net.dense(net.reshape(x, 1, -1), 5)


NETWORKS = {
    "separable": lambda n: classified(
        n, separable(n, n.conv(n.input(1, 3, 18, 14), 8, (3, 3), 2), 16), 4
    ),
    "residual": lambda n: residual(n, residual(n, n.input(1, 8, 9, 7), 8, 1), 12, 2),
    "pooled and flattened": lambda n: flattened(
        n, pooled(n, n.conv(n.input(2, 4, 9, 9), 6, (3, 3)))
    ),
    "grouped and dilated": lambda n: n.conv(
        n.conv(n.input(1, 8, 7, 9), 8, (3, 3), groups=2), 3, (3, 2), dilation=2
    ),
}


def build(name, folder, **options):
    net = Net(name, "f32")
    result = NETWORKS[name](net)
    onnx.save(net.model(result), folder / "model.onnx")
    program = compiled(folder / "model.onnx", **options)
    run = program.run(net.inputs[0].array)
    np.testing.assert_allclose(run.results[0], result.array, rtol=1e-4, atol=1e-5)
    return run


@pytest.mark.parametrize("name", NETWORKS)
def test_a_small_network_is_right(name, tmp_path):
    build(name, tmp_path)


def test_a_layer_is_one_dispatch_whatever_its_padding_bias_and_activation(tmp_path):
    names = [dispatch.name.split("_")[2] for dispatch in build("separable", tmp_path).dispatches]
    assert names == ["product"] * 3 + ["reduce", "product"]


@pytest.mark.parametrize("tiles", [[8, 2, 7, 0, 0], [2, 9, 2, 0, 0], [0, 4, 3, 1, 0]])
def test_borders_are_filled_again_wherever_tiles_cut_the_image(tiles, tmp_path):
    build("separable", tmp_path, tiles={"dispatch_1_product_8x9x7x3x3": tiles})
