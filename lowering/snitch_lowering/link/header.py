"""The C header that goes with a relocatable object."""

import json
import re

from snitch_lowering.analysis.signature import Parameter
from snitch_lowering.link.manifest import Manifest, Slot, slots

_C_TYPES = {
    **{"i1": "_Bool", "i8": "int8_t", "i16": "int16_t", "i32": "int32_t", "i64": "int64_t"},
    **{"index": "int32_t", "f16": "_Float16", "bf16": "__bf16", "f32": "float", "f64": "double"},
}
_C_KEYWORDS = re.compile(
    "auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float|for|"
    "goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|"
    "true|typedef|union|unsigned|void|volatile|while|asm|typeof|class|new|delete|template|this|"
    r"\w+_t"
)


def _c_type(parameter: Parameter) -> str:
    name = _C_TYPES[parameter.element]
    return f"u{name}" if parameter.unsigned and name.startswith("int") else name


def _pointee(parameter: Parameter) -> str:
    """Not every compiler has the 16-bit float types, and a pointer can do without them."""
    is_half = parameter.element in ("f16", "bf16")
    return "uint16_t" if is_half else _c_type(parameter)


def _literal(text: str) -> str:
    """Octal escapes for all but plain characters: no name can end the string or form a trigraph."""
    plain = re.compile(rb"[ !#-)+->@-Z^-~]")
    pieces = (bytes([byte]) for byte in text.encode())
    return '"' + "".join(c.decode() if plain.match(c) else f"\\{c[0]:03o}" for c in pieces) + '"'


def _declaration(manifest: Manifest, name: str, slot: Slot) -> str:
    if slot.role == "scratch":
        return "void *scratch"
    if slot.role == "result":
        result = manifest.signature.results[slot.position]
        dynamic = result.span is None
        pointee = f"struct {name}_out{slot.position}" if dynamic else _pointee(result)
        return f"{pointee} *out{slot.position} /* {result} */"
    argument = manifest.signature.arguments[slot.position]
    if slot.role == "value":
        return f"{_c_type(argument)} in{slot.position}"
    if slot.role == "pointer":
        qualifier = "const " if argument.kind == "tensor" else ""
        return f"{qualifier}{_pointee(argument)} *in{slot.position} /* {argument} */"
    return f"int32_t in{slot.position}_{slot.role}{slot.dimension}"


def c_header(manifest: Manifest) -> str:
    name = manifest.symbol.replace("$", "_")
    name = f"snitch_{name}" if _C_KEYWORDS.fullmatch(name) else name
    macro = name.upper()
    records = [
        f"struct {name}_out{position} {{ {_pointee(result)} *data; "
        f"int32_t sizes[{len(result.shape)}]; }};\n"
        for position, result in enumerate(manifest.signature.results)
        if result.span is None
    ]
    parameters = ",\n    ".join(_declaration(manifest, name, s) for s in slots(manifest.signature))
    label = "" if name == manifest.symbol else f" __asm__({json.dumps(manifest.symbol)})"
    resident = "\n * Arrays must be in the TCDM, aligned to 8 B." * (
        manifest.resident_bytes is not None
    )
    cases = "".join(
        f"  case {number}: return {_literal(message)};\n"
        for number, message in enumerate(manifest.checks, 1)
    )
    return f"""\
/* Written by snitchc. */
#ifndef {macro}_H
#define {macro}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {macro}_HARTS {manifest.machine.harts}
#define {macro}_SCRATCH_BYTES {manifest.scratch_bytes}
#define {macro}_SCRATCH_ALIGNMENT 256
#define {macro}_STACK_BYTES {manifest.stack_bytes}

{"".join(records)}\
/* All {manifest.machine.harts} harts must call this, with the same arguments. Its results are in \
memory once all have
 * returned. `scratch` is TCDM of the size and alignment above.{resident}
 * An array that it writes must not overlap another argument.
 * The status is 0 for success, and N if check N failed. */
int32_t {name}(
    {parameters}){label};

static inline const char *{name}_message(int32_t status) {{
  switch (status) {{
  case 0: return "success";
{cases}  default: return "unknown status";
  }}
}}

#ifdef __cplusplus
}}
#endif

#endif
"""
