"""MLIR's tokens from one regular expression that never backtracks.

xDSL's lexer takes exponential time over a string that a truncated file leaves open.
"""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import KIND_BY_PUNCTUATION_SPELLING, MLIRLexer, MLIRToken, MLIRTokenKind

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_BARE = r"[a-zA-Z_][\w$.]*+"
_SUFFIX = r"(?:\d++|[a-zA-Z$._-][\w$.-]*+)"
_PATTERNS = {
    "BARE_IDENT": _BARE,
    "PERCENT_IDENT": f"%{_SUFFIX}",
    "punctuation": r"->|\{-\#|\#-\}|\.\.\.|[-:,=>{(\[<+?/})\]*|]",
    "FLOAT_LIT": r"\d++\.\d*+(?:[eE][+-]?\d++)?",
    "INTEGER_LIT": r"0x[0-9a-fA-F]++|\d++",
    "STRING_LIT": _STRING,
    "HASH_IDENT": rf"\#{_SUFFIX}",
    "CARET_IDENT": rf"\^{_SUFFIX}",
    "AT_IDENT": f"@(?:{_BARE}|{_STRING})",
    "EXCLAMATION_IDENT": f"!{_SUFFIX}",
    "EOF": r"\Z",
    "other": ".",
}
_TOKEN = re.compile(
    r"(?:\s++|//[^\r\n]*+)*+(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
    + ")",
    re.ASCII,
)
_KINDS = {kind.name: kind for kind in MLIRTokenKind}


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None and match.lastgroup is not None
        group = match.lastgroup
        start, self.pos = match.span(group)
        span = Span(start, self.pos, self.input)
        if group == "punctuation":
            return Token(KIND_BY_PUNCTUATION_SPELLING[match[group]], span)
        if group != "other":
            return Token(_KINDS[group], span)
        if match[group] == '"':
            raise ParseError(span, "a string is not closed; the file may be truncated")
        raise ParseError(span, f"unexpected character {match[group]!r}")
