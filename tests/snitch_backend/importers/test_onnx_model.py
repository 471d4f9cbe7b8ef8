import random
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest

import snitch_backend
from snitch_backend import CompileError, InputError
from snitch_backend.sources import source_of_file
from tests.support.command import fail, succeed

onnx = pytest.importorskip("onnx")
pytest.importorskip("iree.compiler")
onnx_model = pytest.importorskip("snitch_backend.importers.onnx_layer.model")

ROOT = Path(__file__).parents[3]
CORPUS, EXAMPLE = ROOT / "tests/corpus", ROOT / "examples/from_torch.py"
X = np.linspace(-2, 2, 20, dtype=np.float32).reshape(4, 5)


def saved(folder, graph, opset=20, functions="", weights=(), **options):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "mine": 1]>'
    model = onnx.parser.parse_model(f"{header} {graph} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in weights)
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def test_an_old_opset_with_its_weights_among_the_inputs(tmp_path):
    graph = """g (float[4, 5] w, float[4, 5] image) => (float[4, 5] score) {
        t = Add(image, w)  score = Clip<min = -1.0, max = 1.5>(t) }"""
    program = snitch_backend.compile(saved(tmp_path, graph, opset=7, weights=[("w", X)]))
    assert (program.argument_names, program.result_names) == (("image",), ("score",))
    np.testing.assert_array_equal(program(image=X), np.clip(2 * X, -1, 1.5))


def test_external_weights(tmp_path):
    graph = "g (float[4, 5] x) => (float[4, 5] y) { y = Mul(x, w) }"
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    path = saved(tmp_path, graph, weights=[("w", X)], **options)
    np.testing.assert_array_equal(snitch_backend.compile(path)(X), X * X)
    for damage in (lambda file: file.write_bytes(b"1234"), Path.unlink):
        damage(tmp_path / "weights.bin")
        with pytest.raises(InputError, match=r"external weights.*beside the model"):
            snitch_backend.compile(path)


def test_unsigned_results_stay_unsigned(tmp_path):
    graph = """g (float[4, 5] x) => (uint8[4, 5] y) <float scale = {0.125}, uint8 zero = {200}> {
        y = QuantizeLinear(x, scale, zero) }"""
    result = snitch_backend.compile(saved(tmp_path, graph))(X)
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result, np.rint(8 * X) + 200)


def test_operators_that_the_model_or_the_standard_defines(tmp_path):
    graph = "g (float[4, 5] x) => (float[4, 5] y) { t = mine.Twice(x)  y = Swish(t) }"
    twice = '<domain: "mine", opset_import: ["": 24]> Twice (a) => (b) { b = Add(a, a) }'
    result = snitch_backend.compile(saved(tmp_path, graph, 24, twice))(X)
    np.testing.assert_allclose(result, 2 * X / (1 + np.exp(-2 * X)), rtol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[mystery] y = mine.Frobnicate(x)", r"`Frobnicate` \(node `mystery`\)"),
        ("y = Bernoulli(x)", r"`Bernoulli` \(node `Bernoulli\(y\)`\)"),
        ("y = Relu(nothing)", "cannot be imported.*nothing"),
    ],
)
def test_what_cannot_be_imported_is_named(tmp_path, nodes, message):
    graph = f"g (float[4, 5] x, int64 axis) => (float[4, 5] y) {{ {nodes} }}"
    with pytest.raises(CompileError, match=f"model.onnx: .*{message}"):
        snitch_backend.compile(saved(tmp_path, graph))


def test_a_named_axis_can_be_fixed(tmp_path):
    path = saved(tmp_path, "g (float[batch, 5] x) => (float[batch, 5] y) { y = Relu(x) }")
    assert snitch_backend.compile(path).argument_types == ("tensor<?x5xf32>",)
    assert snitch_backend.compile(path, dims={"batch": 4}).argument_types == ("tensor<4x5xf32>",)
    with pytest.raises(InputError, match=r"no input has an axis named `rows`; .* are batch"):
        snitch_backend.compile(path, dims={"rows": 4})


def test_an_untested_form_gets_a_warning(tmp_path, monkeypatch):
    path = saved(tmp_path, "g (float[4, 5] x) => (float[4, 5] y) { y = Elu<alpha = 2.0>(x) }")
    with warnings.catch_warnings(action="error"):
        source_of_file(path)
    (tested := tmp_path / "forms.json").write_text('{"Elu": ["version 6", "float32"]}')
    monkeypatch.setattr("snitch_backend.importers.onnx_layer.forms.TESTED_FORMS", tested)
    with pytest.warns(
        UserWarning, match=r"`Elu` \(node `Elu\(y\)`\) to be right with alpha.*--check"
    ):
        source_of_file(path)


def test_check_sees_a_fault_of_the_import(tmp_path, monkeypatch):
    path = saved(tmp_path, "g (float[4, 5] x) => (float[4, 5] y) { y = Add(x, x) }")
    assert "agree with onnxruntime" in succeed("run", path, "--check").output
    right = onnx_model.lower
    monkeypatch.setattr(onnx_model, "lower", lambda *a: right(*a).replace("addf", "mulf"))
    assert "onnxruntime" in fail("run", path, "--check")


def test_a_stuck_importer_is_stopped_and_its_node_named(tmp_path, monkeypatch):
    from iree.compiler.tools import binaries

    stuck = tmp_path / "iree-opt"
    stuck.write_text(
        '#!/bin/sh\ntext=$(cat)\ncase "$text" in *onnx.Tanh*) while :; do :; done;; esac\n'
        f'printf %s "$text" | {binaries.find_tool("iree-opt")} "$@"\n'
    )
    stuck.chmod(0o755)
    monkeypatch.setattr(binaries, "find_tool", lambda name: str(stuck))
    monkeypatch.setattr("snitch_backend.importers.iree_opt._LEAST_S", 1)
    graph = "g (float[4] x) => (float[4] y) { a = Relu(x) [slow] b = Tanh(a)  y = Neg(b) }"
    with pytest.raises(CompileError, match=r"`Tanh` \(node `slow`\).*did not finish"):
        snitch_backend.compile(saved(tmp_path, graph))


def test_a_long_sequence_stays_a_loop(tmp_path):
    def lines(steps):
        graph = f"""g (float[{steps}, 1, 4] x, float[1, 12, 4] w, float[1, 12, 4] r)
            => (float[{steps}, 1, 1, 4] y) {{ y = GRU<hidden_size = 4>(x, w, r) }}"""
        return source_of_file(saved(tmp_path, graph)).text.count("\n")

    assert lines(2000) < 1.1 * lines(50)


def test_an_operator_under_too_old_an_opset_label(tmp_path):
    graph = (
        "g (float[4, 5] x, float[5] gain) => (float[4, 5] y) { y = LayerNormalization(x, gain) }"
    )
    result = snitch_backend.compile(saved(tmp_path, graph, opset=12))(X, X[0])
    centred = X - X.mean(1, keepdims=True)
    expected = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * X[0]
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_truncated_files_are_refused(tmp_path):
    whole = (CORPUS / "models/softmax/model.onnx").read_bytes()
    for size in (0, *random.Random(0).sample(range(len(whole)), 20)):
        (tmp_path / "cut.onnx").write_bytes(whole[:size])
        with pytest.raises((InputError, CompileError), match=r"cut\.onnx: "):
            source_of_file(tmp_path / "cut.onnx")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("snitch_backend.importers.iree_opt.find_spec", lambda name: None)
    for case in ("models/softmax/model.onnx", "imported/select_stablehlo/model.mlir"):
        with pytest.raises(InputError, match=r"pip install 'snitch-backend\[import\]'"):
            snitch_backend.compile(CORPUS / case)


def test_the_manual_shows_the_pytorch_example():
    example = EXAMPLE.read_text().partition('"""\n\n')[2]
    assert f"```python\n{example}```" in (ROOT / "docs/importing.md").read_text()


def test_the_pytorch_example(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLE))
    assert " cycles, FPUs " in capsys.readouterr().out
