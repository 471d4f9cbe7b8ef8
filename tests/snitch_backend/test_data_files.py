import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snitch_backend import InputError
from snitch_backend.arrays import DTYPES
from snitch_backend.data_files import parse_input, parse_inputs, read_call, save_arrays
from snitch_lowering.analysis.signature import Parameter, Signature

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
PAIR = Signature(
    "f",
    (Parameter("tensor", "f32", (2,), name="file"), Parameter("scalar", "bf16", name="a:b")),
    (Parameter("tensor", "f32", (2,), name="sum"),),
)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("4xi64=1 2 4 5", np.array([1, 2, 4, 5])),
        ("2x2xf32=[1 2][3,-4e0]", np.array([[1, 2], [3, -4]], np.float32)),
        ("3xf16=0.5", np.full(3, 0.5, np.float16)),
        ("2xf64=-inf nan", np.array([-np.inf, np.nan])),
        ("2xui8=255 0x10", np.array([-1, 16], np.int8)),
        ("2xi1=true 0", np.array([True, False])),
        ("index=-7", np.array(-7)),
        ("0x3xi32=", np.zeros((0, 3), np.int32)),
    ],
)
def test_literals(text, want):
    np.testing.assert_array_equal(parse_input(text), want, strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3", "a value like"),
        ("2xc64=1", "a value like"),
        ("3xf32=1 2", "2 values, but its shape needs 3"),
        ("2xi8=1 256", "256 does not fit in 8 bits"),
        ("i1=2", "does not fit"),
        ("i32=1.5", "'1.5' is no value of i32"),
        ("999999x999999xf64=0", "limit"),
        ("absent.npy", "No such file"),
    ],
)
def test_bad_literals(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_input(text)


@SEEDED
@given(st.lists(st.sampled_from([*DTYPES, *"x=0129 -.e[],@u?\n\0é", "9" * 30, "2x", "nan"])))
def test_any_literal_is_an_array_or_a_message(pieces):
    with contextlib.suppress(InputError):
        assert parse_input("".join(pieces)).dtype in DTYPES.values()


def test_arguments_and_answers_go_by_the_models_names(tmp_path):
    call = parse_inputs(["a:b:bf16=2", "file:2xf32=1"], PAIR)
    assert [array.tolist() for array in call.arguments] == [[1, 1], 2]
    arrays = {"file": call.arguments[0], "in1": call.arguments[1], "sum": np.ones(2)}
    save_arrays(tmp_path / "d.npz", arrays)
    read = read_call(tmp_path / "d.npz", PAIR)
    assert read.arguments[1] == 2 and list(read.answers) == ["out0"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_data_file_is_right_or_a_message(save, tmp_path):
    file = io.BytesIO()
    save(file, in0=np.ones(2, np.float32), in1=np.ones((), DTYPES["bf16"]))
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(400):
        data = bytearray(file.getvalue())
        data[random.integers(len(data))] = random.integers(256)
        (tmp_path / "d.npz").write_bytes(data)
        try:
            assert read_call(tmp_path / "d.npz", PAIR).arguments[0].tolist() == [1, 1]
        except InputError:
            refused += 1
    assert refused > 100
