"""The largest input that is read. Past a limit, the reader refuses at once."""

FILE_BYTES = 1 << 30
CONSTANT_BYTES = 1 << 30
"""All constants of a file together, with splats written out."""
VALUE_BYTES = (1 << 31) - 1
"""One tensor or memref. Sizes and offsets are signed 32-bit numbers on the device."""
OPS = 200_000
"""In the file, and in the entry function once its calls are inlined."""
NESTING = 48
"""Regions inside one another."""
RANK = 16
"""Dimensions of a value, and loops of a generic."""
AFFINE_OPERATORS = 256
"""In one affine map or set."""
