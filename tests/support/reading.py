"""Checks of small MLIR programs against answers that the test works out with NumPy."""

import importlib.util

import numpy as np
import pytest

from snitch_lowering.errors import CompileError
from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from tests.support.running import compiled

HAS_MLIR = importlib.util.find_spec("iree") is not None


def ramp(*shape, dtype=np.float32):
    """Distinct small numbers, not in order."""
    count = int(np.prod(shape))
    return (
        (np.random.default_rng(count).permutation(count) - count // 2).reshape(shape).astype(dtype)
    )


def printed_by_mlir(text, passes="", generic=False):
    from iree.compiler import ir, passmanager

    with ir.Context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return module.operation.get_asm(print_generic_op_form=generic, enable_debug_info=True)


def _outputs(function, arguments):
    """The results or, without any, the last argument after the call."""
    copies = [np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments]
    results = function(*copies)
    if results is None or (isinstance(results, list) and not results):
        return copies[-1:]
    return list(results) if isinstance(results, list | tuple) else [results]


def evaluated(text, *arguments):
    module = read(text)
    module.verify()
    return _outputs(Evaluator(module).call, arguments)


def check(text, *calls, current=True, rtol=0):
    """Each call is its arguments and its answers. They must hold in the reference and the emulator.

    If today's MLIR can read the text, they must also hold for both forms in which it prints it.
    """
    texts = [text]
    if current and HAS_MLIR:
        texts += [printed_by_mlir(text), printed_by_mlir(text, generic=True)]
    functions = [Evaluator(read(each)).call for each in texts] + [compiled(text)]
    for function in functions:
        for arguments, answers in calls:
            for got, want in zip(_outputs(function, arguments), answers, strict=True):
                assert np.shape(got) == np.shape(want)
                np.testing.assert_allclose(got, want, rtol, rtol)


def refusal(text, entry=None):
    """The message, which must be one line that starts with the file."""
    with pytest.raises(CompileError) as caught:
        read(text, "m.mlir", entry)
    message = str(caught.value)
    assert message.startswith("m.mlir:") and "\n" not in message and len(message) < 600
    return message
