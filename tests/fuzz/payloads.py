"""Random scalar code over every op of `arith` and `math`, free of undefined behaviour."""

from dataclasses import dataclass, replace
from itertools import count

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS

from tests.fuzz.knowledge import ANY, BYTES, PRECISION, WIDTH, Known

FUNCTIONS = {"exp": 2, "log": 2} | dict.fromkeys(
    [
        "tanh",
        "erf",
        "rsqrt",
        "exp2",
        "expm1",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "asinh",
        "acosh",
        "atanh",
        "cbrt",
        "erfc",
    ],
    4,
)
"""With the error that each may have, in ULP."""


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    known: Known = ANY

    def __str__(self):
        return self.name


def firm(known):
    """It has the reference's bits, but perhaps for the sign of a zero or of a NaN."""
    return known.ulps == 0


def settled(known):
    return firm(known) and known.signed_zero


def addable(known):
    return firm(known) and not known.product


class Payload:
    """Appends ops to `lines`, drawing operands from `values` and adding the results to them.

    With `tame`, no op can make a NaN or an infinity or tell the zeros apart, as fast math assumes.
    """

    def __init__(self, choices, values, types, *, tame=False, names=None, lines=None):
        self.c, self.values, self.types, self.tame = choices, list(values), types, tame
        self.names = count() if names is None else names
        self.lines = [] if lines is None else lines

    def emit(self, text, of, known=ANY):
        value = Value(f"%v{next(self.names)}", of, known)
        self.lines.append(f"{value} = {text}")
        return value

    def op(self, name, *operands, known=ANY):
        of = operands[-1].type
        return self.emit(f"{name} {', '.join(map(str, operands))} : {of}", of, known)

    def cast(self, name, value, to, known=ANY):
        return self.emit(f"arith.{name} {value} : {value.type} to {to}", to, known)

    def compare(self, predicate, x, y):
        name = "cmpf" if x.type in PRECISION else "cmpi"
        return self.emit(f"arith.{name} {predicate}, {x}, {y} : {x.type}", "i1")

    def select(self, flag, x, y):
        return self.op("arith.select", flag, x, y, known=(x.known | y.known))

    def constant(self, of, number=None):
        if of in PRECISION:
            number = self.c.pick([1, 0, 2, -1, 0.5, 3, -0.25]) if number is None else number
            known = Known(max(abs(number), 1), 1 if number == int(number) else 0.25)
            return self.emit(f"arith.constant {float(number):.17e} : {of}", of, known)
        if number is None:
            most = 2 ** (WIDTH[of] - 1) - 1
            number = self.c.pick([1, 0, -1, 2, 3, 7, 8, -5, 100, most, -most - 1, most // 3])
        if of == "i1":
            return self.emit(f"arith.constant {'true' if number & 1 else 'false'}", of)
        return self.emit(f"arith.constant {number} : {of}", of)

    def get(self, of, suits=firm):
        """A value of the type: mostly a recent one, else a converted one or a constant."""
        found = [v for v in reversed(self.values) if v.type == of and suits(v.known)]
        if found and not self.c.chance(8):
            return found[0] if not self.c.chance(65) else self.c.pick(found)
        others = [v for v in self.values if v.type != of and firm(v.known)]
        if others and not self.c.chance(50 if found else 15):
            value = self.convert(self.c.pick(others), of)
            if suits(value.known):
                return value
        return self.constant(of)

    def convert(self, x, to):
        if x.type == to:
            return x
        if x.type in PRECISION and to in PRECISION:
            if BYTES[x.type] == BYTES[to]:
                return self.convert(self.convert(x, "f32"), to)
            if self.tame and not x.known.fits(to):
                return self.constant(to)
            name = "extf" if BYTES[to] > BYTES[x.type] else "truncf"
            if name == "truncf" and self.c.chance(15):
                mode = self.c.pick(["downward", "upward", "toward_zero", "to_nearest_away"])
                return self.emit(
                    f"arith.truncf {x} {mode} : {x.type} to {to}", to, x.known.rounded(to)
                )
            return self.cast(name, x, to, x.known.rounded(to))
        if "index" in (x.type, to):
            other = to if x.type == "index" else x.type
            if other in PRECISION:
                return self.convert(self.convert(x, "i32"), to)
            return self.cast(self.c.pick(["index_cast", "index_castui"]), x, to)
        if x.type in PRECISION:
            return self.to_integer(x, to)
        if to in PRECISION:
            known = Known(1) if x.type == "i1" else ANY
            if x.type != "i1" and (self.tame or not self.c.chance(40)):
                x, known = self.op("arith.andi", x, self.constant(x.type, 3)), Known(3)
            return self.cast(self.c.pick(["sitofp", "uitofp"]), x, to, known)
        name = "trunci" if WIDTH[to] < WIDTH[x.type] else self.c.pick(["extsi", "extui"])
        return self.cast(name, x, to)

    def to_integer(self, x, to):
        """Clamp first, to a power of two that both types hold; that also removes a NaN."""
        if to == "i1":
            return self.compare(self.c.pick(CMPF_COMPARISON_OPERATIONS), x, self.get(x.type))
        unsigned = self.c.chance(30)
        most = 2 ** min(WIDTH[to] - 2 + unsigned, 14 if x.type == "f16" else 64)
        if unsigned or not x.known.exact or x.known.bound > most:
            x = self.op("arith.maxnumf", x, self.constant(x.type, 0 if unsigned else -most))
            x = self.op("arith.minnumf", x, self.constant(x.type, most))
        return self.cast("fptoui" if unsigned else "fptosi", x, to)

    # Floats

    def add(self, of):
        x, y = self.get(of, addable), self.get(of, addable)
        known = (x.known + y.known).rounded(of)
        name = self.c.pick(["arith.addf", "arith.subf"])
        if known.exact and self.c.chance(5):
            name = self.c.pick([name, "arith.maximumf"])
            return self.emit(
                f"{name} {x}, {y} fastmath<fast> : {of}", of, replace(known, signed_zero=False)
            )
        return self.op(name, x, y, known=known) if known.exact or not self.tame else x

    def multiply(self, of):
        x, y = self.get(of), self.get(of)
        known = (x.known * y.known).rounded(of)
        known = replace(known, product=not known.exact)
        return self.op("arith.mulf", x, y, known=known) if known.exact or not self.tame else x

    def fma(self, of):
        x, y, z = (self.get(of) for _ in range(3))
        known = replace((x.known * y.known + z.known).rounded(of), product=False)
        return self.op("math.fma", x, y, z, known=known) if known.exact or not self.tame else x

    def sign(self, of):
        x = self.get(of, lambda _: True)
        return self.op(self.c.pick(["arith.negf", "math.absf"]), x, known=x.known)

    def extreme(self, of):
        x, y = self.get(of), self.get(of)
        name = self.c.pick(["maximumf", "minimumf", "maxnumf", "minnumf"])
        known = x.known | y.known
        return self.op(
            f"arith.{name}",
            x,
            y,
            known=replace(known, signed_zero=False) if "num" in name else known,
        )

    def round(self, of):
        x = self.get(of)
        name = self.c.pick(["floor", "ceil", "trunc", "round", "roundeven"])
        known = (
            replace(x.known, bound=x.known.bound + 1, grain=min(x.known.grain, 1)).rounded(of)
            if x.known.exact
            else x.known
        )
        return self.op(f"math.{name}", x, known=known) if known.exact or not self.tame else x

    def divide(self, of):
        name = self.c.weighted({"arith.divf": 5, "math.sqrt": 3, "arith.remf": 1})
        operands = [self.get(of, settled) for _ in range(1 if name == "math.sqrt" else 2)]
        # A division by a power of two may become a product.
        return self.op(name, *operands, known=Known(product=True))

    def copysign(self, of):
        x = self.get(of)
        y = self.get(of, lambda known: known.exact and settled(known))
        return self.op("math.copysign", x, y, known=x.known)

    def function(self, of):
        name = self.c.pick([*FUNCTIONS, "exp", "tanh", "powf", "atan2", "fpowi"])
        x = self.get(of, settled)
        if name == "fpowi":
            n = self.get(self.c.pick(["i32", "i64"]))
            n = self.op("arith.remsi", n, self.constant(n.type, 12))
            return self.emit(f"math.fpowi {x}, {n} : {of}, {n.type}", of, Known(ulps=4))
        operands = [x] if name in FUNCTIONS else [x, self.get(of, settled)]
        return self.op(f"math.{name}", *operands, known=Known(ulps=FUNCTIONS.get(name, 4)))

    def logistic(self, of):
        """Within 4 ULP of the true value, from which the reference's three roundings take it 3."""
        x = self.get(of, lambda known: known.exact and known.bound <= 8)
        one = self.constant(of, 1)
        total = self.op("arith.addf", self.op("math.exp", self.op("arith.negf", x)), one)
        return self.op("arith.divf", one, total, known=Known(ulps=7))

    def quantize(self, of):
        """Arithmetic that ends in a rounding to an integer is left as written: nothing is fused."""
        x, y, z = (self.get(of, addable) for _ in range(3))
        total = self.op("arith.addf", self.op("arith.mulf", x, y), z)
        return self.op("math.roundeven", total, known=Known(signed_zero=False))

    def from_bits(self, of):
        """Clearing the exponent's top bit rules out a NaN, whose bits would not be settled."""
        bits = self.get(f"i{8 * BYTES[of]}")
        mask = self.constant(bits.type, ~(1 << (8 * BYTES[of] - 2)))
        return self.cast("bitcast", self.op("arith.andi", bits, mask), of)

    # Integers

    def arithmetic(self, of):
        name = self.c.pick(
            ["addi", "muli", "subi", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
        )
        return self.op(f"arith.{name}", self.get(of), self.get(of))

    def quotient(self, of):
        name = self.c.pick(
            ["divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"]
        )
        x = self.get(of)
        if not self.c.chance(60):
            y = self.constant(of, self.c.pick([3, 1, 2, 8, 7, 100, -4, -3]))
        else:
            y, one = self.get(of), self.constant(of, 1)
            safe = self.compare("ugt", self.op("arith.addi", y, one), one)  # Neither 0 nor -1.
            y = self.select(safe, y, self.constant(of, 5))
        return self.op(f"arith.{name}", x, y)

    def shift(self, of):
        if self.c.chance(50):
            amount = self.op("arith.andi", self.get(of), self.constant(of, WIDTH[of] - 1))
        else:
            amount = self.constant(of, self.c.below(WIDTH[of]))
        return self.op(f"arith.{self.c.pick(['shli', 'shrsi', 'shrui'])}", self.get(of), amount)

    def count_bits(self, of):
        name = self.c.pick(["absi", "ctlz", "cttz", "ctpop", "ipowi"])
        if name != "ipowi":
            return self.op(f"math.{name}", self.get(of))
        return self.op(
            "math.ipowi", self.get(of), self.op("arith.andi", self.get(of), self.constant(of, 7))
        )

    def extended(self, of):
        name = self.c.pick(["mulsi_extended", "mului_extended", "addui_extended"])
        x, y, pair = self.get(of), self.get(of), f"%v{next(self.names)}"
        carry = ", i1" if name == "addui_extended" else ""
        self.lines.append(f"{pair}:2 = arith.{name} {x}, {y} : {of}{carry}")
        self.values.append(Value(f"{pair}#0", of))
        high = Value(f"{pair}#1", "i1" if carry else of)
        return self.convert(high, of)

    def to_bits(self, of):
        source = {"i64": "f64", "i32": "f32", "i16": self.c.pick(["f16", "bf16"])}.get(of)
        if source is None or self.tame:
            return self.arithmetic(of)
        return self.cast("bitcast", self.get(source, lambda k: k.exact and settled(k)), of)

    # Any type

    def flag(self, _=None):
        of = self.c.pick(self.types)
        x = self.get(of)
        if of in PRECISION and self.c.chance(8):
            name = self.c.pick(["isnan", "isinf", "isfinite", "isnormal"])
            return self.emit(f"math.{name} {x} : {of}", "i1")
        known = CMPF_COMPARISON_OPERATIONS if of in PRECISION else CMPI_COMPARISON_OPERATIONS
        return self.compare(self.c.pick(known), x, self.get(of))

    def choose(self, of):
        flag = self.get("i1") if self.c.chance(20) else self.flag()
        return self.select(flag, self.get(of, lambda _: True), self.get(of, lambda _: True))

    def nested(self, of, extra=()):
        """Lines of a region that may use our values, and a value that they compute."""
        inner = Payload(
            self.c, [*self.values, *extra], self.types, tame=self.tame, names=self.names
        )
        return inner.lines, inner.grow(of, regions=False)

    def branch(self, of):
        flag, (then, x), (otherwise, y) = self.flag(), self.nested(of), self.nested(of)
        arms = [
            *then,
            f"scf.yield {x} : {of}",
            "} else {",
            *otherwise,
            f"scf.yield {y} : {of}",
            "}",
        ]
        return self.emit("\n".join([f"scf.if {flag} -> ({of}) {{", *arms]), of, x.known | y.known)

    def loop(self, of):
        """Up to three trips, whose number depends on the data."""
        first = self.get(of)
        trips = self.op("arith.andi", self.get("index"), self.constant("index", 3))
        zero, one = self.constant("index", 0), self.constant("index", 1)
        counter, carried = (
            Value(f"%v{next(self.names)}", "index"),
            Value(f"%v{next(self.names)}", of),
        )
        lines, last = self.nested(of, [counter, carried] if of in WIDTH else [counter])
        head = (
            f"scf.for {counter} = {zero} to {trips} step {one}"
            f" iter_args({carried} = {first}) -> ({of}) {{"
        )
        return self.emit(
            "\n".join([head, *lines, f"scf.yield {last} : {of}", "}"]), of, first.known | last.known
        )

    def grow(self, of, regions=True):
        """Add one op that gives the type, with what it needs."""
        if of in PRECISION:
            ways = {
                self.add: 30,
                self.multiply: 25,
                self.extreme: 10,
                self.sign: 5,
                self.fma: 4,
                self.round: 3,
            }
            if not self.tame:
                ways |= {self.divide: 6, self.function: 9, self.logistic: 2, self.copysign: 1}
                ways |= {self.quantize: 2, self.from_bits: 1}
        elif of == "i1":
            ways = {self.flag: 50, self.arithmetic: 40}
        else:
            ways = {self.arithmetic: 50, self.quotient: 14, self.shift: 12, self.to_bits: 2}
            ways |= {} if of == "index" else {self.count_bits: 7, self.extended: 5}
        ways |= {self.choose: 7} | ({self.branch: 2, self.loop: 1} if regions else {})
        value = self.c.weighted(ways)(of)
        self.values.append(value)
        return value

    def compute(self, of, ops):
        """A value of the type, from about `ops` new ops."""
        for left in reversed(range(ops)):
            self.grow(self.c.pick(self.types) if left else of)
        return self.values[-1] if ops else self.get(of, lambda _: True)
