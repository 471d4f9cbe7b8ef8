import pytest

from snitch_lowering.read import functions, parse, read, select_entry
from tests.support.reading import refusal


def module(*heads):
    return "\n".join(f"func.func {head}() {{ return }}" for head in heads)


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        (module("private @main", "@only"), "only"),
        (module("@other", "@main"), "main"),
        (module("@f$async", "@f"), "f"),
        (f"module @outer {{ module {{ {module('private @f')} }} }}", "f"),
    ],
)
def test_the_default_entry(text, entry):
    assert select_entry(parse(text)).sym_name.data == entry
    assert functions(read(text)) == [entry]


def test_the_choices_are_listed():
    assert refusal(module("@a", "@b")).endswith("choose with --entry from: a, b")
    assert "there is no function c;" in refusal(module("@a", "@b"), "c")
    assert "there is no function to compile" in refusal("module {}")


def test_another_function_need_not_compile():
    text = module("@a") + "\nfunc.func @b(%x: f128) { return }"
    assert functions(read(text, entry="a")) == ["a"]
    assert refusal(text, "b").startswith("m.mlir:2: type f128 is not supported")
