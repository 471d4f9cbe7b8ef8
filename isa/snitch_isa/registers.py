"""Names of registers, CSRs and rounding modes."""


def _numbered(prefix: str, first: int, last: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, last + 1)]


INT_REGISTERS = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *_numbered("a", 0, 7),
    *_numbered("s", 2, 11),
    *_numbered("t", 3, 6),
)
FP_REGISTERS = (
    *_numbered("ft", 0, 7),
    *("fs0", "fs1"),
    *_numbered("fa", 0, 7),
    *_numbered("fs", 2, 11),
    *_numbered("ft", 8, 11),
)
INT_NUMBERS = {name: n for n, abi in enumerate(INT_REGISTERS) for name in (abi, f"x{n}")}
INT_NUMBERS["fp"] = INT_NUMBERS["s0"]
FP_NUMBERS = {name: n for n, abi in enumerate(FP_REGISTERS) for name in (abi, f"f{n}")}

ROUNDING_MODES = {"rne": 0, "rtz": 1, "rdn": 2, "rup": 3, "rmm": 4, "dyn": 7}

STANDARD_CSRS = {
    "fflags": 0x001,
    "frm": 0x002,
    "fcsr": 0x003,
    "mstatus": 0x300,
    "misa": 0x301,
    "medeleg": 0x302,
    "mideleg": 0x303,
    "mie": 0x304,
    "mtvec": 0x305,
    "mscratch": 0x340,
    "mepc": 0x341,
    "mcause": 0x342,
    "mtval": 0x343,
    "mip": 0x344,
    "mcycle": 0xB00,
    "minstret": 0xB02,
    "mcycleh": 0xB80,
    "minstreth": 0xB82,
    "cycle": 0xC00,
    "time": 0xC01,
    "instret": 0xC02,
    "cycleh": 0xC80,
    "timeh": 0xC81,
    "instreth": 0xC82,
    "mvendorid": 0xF11,
    "marchid": 0xF12,
    "mimpid": 0xF13,
    "mhartid": 0xF14,
}
# Other assemblers do not know these names, so they are read but printed as numbers.
SNITCH_CSRS = {
    "ssr": 0x7C0,
    "fpmode": 0x7C1,
    "barrier": 0x7C2,
    "sc": 0x7C3,
    "user_low": 0x7C4,
    "user_high": 0x7C5,
    "copift": 0x7C6,
    "dump": 0x7C7,
    "fmode": 0x800,
}
CSRS = STANDARD_CSRS | SNITCH_CSRS
