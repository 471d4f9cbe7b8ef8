"""Affine maps and sets, including the products of symbols that xDSL refuses."""

from collections.abc import Callable

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr
from xdsl.parser import ParserState
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from snitch_lowering.read import limits

_SCALING = {
    "*": AffineBinaryOpKind.Mul,
    "mod": AffineBinaryOpKind.Mod,
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "ceildiv": AffineBinaryOpKind.CeilDiv,
}


class SemiAffineParser(AffineParser):
    def __init__(self, state: ParserState[MLIRTokenKind]) -> None:
        super().__init__(state)
        self.operators = 0

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        self.operators += 1
        if self.operators > limits.AFFINE_OPERATORS:
            self.raise_error(f"an affine map has over {limits.AFFINE_OPERATORS} operators")
        kind = _SCALING.get(binop.text)
        if kind is AffineBinaryOpKind.Mul and isinstance(lhs, AffineConstantExpr):
            lhs, rhs = rhs, lhs
        if kind is not None and not isinstance(rhs, AffineConstantExpr):
            return AffineBinaryOpExpr(kind, lhs, rhs)
        divides = kind not in (None, AffineBinaryOpKind.Mul)
        if divides and isinstance(rhs, AffineConstantExpr) and rhs.value <= 0:
            self.raise_error(f"`{binop.text}` needs a positive divisor, not {rhs.value}")
        return super()._create_binop_expr(lhs, rhs, binop)

    def parse_over_values(
        self, parse_value: Callable[[], SSAValue], values: list[SSAValue]
    ) -> AffineExpr:
        """An expression such as `%i + symbol(%n)`. Each value joins `values`, as a dimension."""

        def identifier() -> AffineExpr | None:
            if self.parse_optional_keyword("symbol") is not None:
                with self.in_parens():
                    values.append(parse_value())
            elif self._current_token.kind is MLIRTokenKind.PERCENT_IDENT:
                values.append(parse_value())
            else:
                return None
            return AffineExpr.dimension(len(values) - 1)

        return self._parse_affine_expr(identifier)
