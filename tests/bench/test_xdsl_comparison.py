import pytest

from bench.xdsl_comparison import compare
from tests.corpus import generate
from tests.support.corpus import cases


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    kernels = {
        "micro/f64": generate.micro_matmul(4, 16, 8, "f64"),
        "micro/f32": generate.micro_matmul(4, 16, 16, "f32", transposed=True),
    }
    generate.write(kernels, folder)
    return folder


def test_xdsl_code_runs_right_and_above_the_floor(corpus):
    comparison = compare(corpus, "micro/f64", cases(corpus)["micro/f64"])
    assert comparison.note == ""
    assert 4 * 16 * 8 < comparison.ours < comparison.theirs


def test_a_case_that_xdsl_refuses_gives_its_reason(corpus):
    comparison = compare(corpus, "micro/f32", cases(corpus)["micro/f32"])
    assert comparison.theirs is None
    assert "Does not compile: iterators other than" in comparison.row()
