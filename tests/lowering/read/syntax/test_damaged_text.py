"""Whatever is done to a valid file, the reader refuses it with a message or gives valid IR."""

import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from snitch_lowering.errors import CompileError
from snitch_lowering.read import read
from tests.fuzz.choices import Choices

SAMPLES = [
    text
    for path in sorted(Path(__file__).parents[1].glob("test_*.py"))
    for text in re.findall(r'text = """(.*?)"""', path.read_text(), re.DOTALL)
]
"""The programs of the reader's other tests, which use all the syntax that it adds to xDSL's."""

TOKEN = re.compile(r'[%@#^!]?[\w.$]+|"[^"\n]*"|\s+|.')
ODD_TOKENS = [
    "0",
    "-1",
    "99",
    "18446744073709551616",
    "?",
    "f32",
    "index",
    "{",
    "}",
    "[]",
    "()",
    '""',
]


def damaged(text, choices):
    tokens = TOKEN.findall(text)
    for _ in range(choices.weighted({1: 3, 2: 1})):
        at = choices.pick(n for n, token in enumerate(tokens) if token.strip())
        alike = [
            token
            for token in tokens
            if token[:1] == tokens[at][0] or token[:1].isalnum() == tokens[at][0].isalnum() is True
        ]
        match choices.below(6):
            case 0:
                tokens[at : at + choices.between(1, 6)] = []
            case 1:
                tokens[at] = choices.pick(ODD_TOKENS)
            case 2:
                lines = "".join(tokens).splitlines(keepends=True)
                line = lines.pop(choices.below(len(lines)))
                lines.insert(choices.below(len(lines) + 1), line * choices.below(2))
                tokens = TOKEN.findall("".join(lines)) or ["x"]
            case _:
                tokens[at] = choices.pick(alike)
    return "".join(tokens)


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 1 << 32))
def test_damage_gives_a_message_or_valid_ir(seed):
    choices = Choices.seeded(seed)
    try:
        module = read(damaged(choices.pick(SAMPLES), choices), "m.mlir")
    except CompileError as error:
        assert error.file == "m.mlir" and "\n" not in error.cause
    else:
        module.verify()
