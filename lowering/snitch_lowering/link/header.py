"""The C header that goes with a relocatable object."""

import json
import re

from snitch_lowering.analysis.signature import Parameter, Signature
from snitch_lowering.link.c_names import C_KEYWORD, CXX_KEYWORD, LIBRARY_FUNCTION
from snitch_lowering.link.manifest import Manifest, Slot, slots

_C_TYPES = {
    **{"i1": "bool", "i8": "int8_t", "i16": "int16_t", "i32": "int32_t", "i64": "int64_t"},
    **{"index": "int32_t", "f32": "float", "f64": "double"},
    **{name: f"snitch_{name}" for name in ("f16", "bf16", "f8E5M2", "f8E4M3")},
}
_HALF_TYPE = """\
#ifndef SNITCH_{upper}
#define SNITCH_{upper}
#if {available}
typedef {native} snitch_{element};
#else
/* The compiler lacks {native}, which is passed as the low half of a float. */
typedef struct {{ float boxed; }} snitch_{element};
#endif
static inline snitch_{element} snitch_{element}_from_bits(uint16_t bits) {{
  union {{ uint32_t word; snitch_{element} value; }} both = {{0xffff0000u | bits}};
  return both.value;
}}
#endif

"""
_BYTE_TYPE = """\
#ifndef SNITCH_{upper}
#define SNITCH_{upper}
/* An 8-bit float is passed as the low byte of a float. */
typedef struct {{ float boxed; }} snitch_{element};
static inline snitch_{element} snitch_{element}_from_bits(uint8_t bits) {{
  union {{ uint32_t word; snitch_{element} value; }} both = {{0xffffff00u | bits}};
  return both.value;
}}
#endif

"""
_BYTE_FLOATS = ("f8E5M2", "f8E4M3")
_NATIVE_HALVES = {
    "f16": ("_Float16", "defined(__FLT16_MANT_DIG__)"),
    "bf16": ("__bf16", "defined(__BFLT16_MANT_DIG__) || __clang_major__ + 0 >= 18"),
}
_MOST_LIBRARY_ARGUMENTS = 6
_NOT_FOR_PARAMETERS = re.compile(
    r"|\d\w*|scratch|snitch_\w+|\w+_(size|stride)\d+|"
    r"[A-Z][A-Z0-9_]{2,}|I|linux|unix|i386|errno|complex|imaginary|noreturn|std(in|out|err)"
)
"""No identifier, a name that the header uses itself, or one that may be a macro."""


def _c_type(parameter: Parameter) -> str:
    name = _C_TYPES[parameter.element]
    return f"u{name}" if parameter.unsigned and name.startswith("int") else name


def _pointee(parameter: Parameter) -> str:
    """Not every compiler has the narrow float types, and a pointer can do without them."""
    if parameter.element in _BYTE_FLOATS:
        return "uint8_t"
    return "uint16_t" if parameter.element in _NATIVE_HALVES else _c_type(parameter)


def _literal(text: str) -> str:
    """Octal escapes for all but plain characters: no name can end the string or form a trigraph."""
    plain = re.compile(rb"[ !#-)+->@-Z^-~]")
    pieces = (bytes([byte]) for byte in text.encode(errors="backslashreplace"))
    return '"' + "".join(c.decode() if plain.match(c) else f"\\{c[0]:03o}" for c in pieces) + '"'


def _parameter_names(signature: Signature) -> list[str]:
    """Of the arguments and then the results: the model's own, as far as C can spell them."""
    names: list[str] = []
    for side, parameters in ("in", signature.arguments), ("out", signature.results):
        for position, parameter in enumerate(parameters):
            name = re.sub(r"[^A-Za-z0-9]+", "_", parameter.name or "").strip("_")
            is_taken = any(p.fullmatch(name) for p in (C_KEYWORD, CXX_KEYWORD, _NOT_FOR_PARAMETERS))
            if is_taken or name in names:
                name = f"{side}{position}_{name}".rstrip("_")
            while name in names:
                name += "x"
            names.append(name)
    return names


def _declaration(manifest: Manifest, name: str, slot: Slot, names: list[str]) -> str:
    if slot.role == "scratch":
        return "void *scratch"
    if slot.role == "result":
        result = manifest.signature.results[slot.position]
        dynamic = result.span is None
        pointee = f"struct {name}_out{slot.position}" if dynamic else _pointee(result)
        own = names[len(manifest.signature.arguments) + slot.position]
        return f"{pointee} *{own} /* {result} */"
    argument, own = manifest.signature.arguments[slot.position], names[slot.position]
    if slot.role == "value":
        return f"{_c_type(argument)} {own}"
    if slot.role == "pointer":
        qualifier = "const " if argument.kind == "tensor" else ""
        return f"{qualifier}{_pointee(argument)} *{own} /* {argument} */"
    return f"int32_t {own}_{slot.role}{slot.dimension}"


def _half_types(manifest: Manifest) -> str:
    scalars = {p.element for p in manifest.signature.arguments if p.kind == "scalar"}
    return "".join(
        _HALF_TYPE.format(element=name, upper=name.upper(), native=native, available=available)
        for name, (native, available) in _NATIVE_HALVES.items()
        if name in scalars
    ) + "".join(
        _BYTE_TYPE.format(element=name, upper=name.upper())
        for name in _BYTE_FLOATS
        if name in scalars
    )


def _alias(name: str, function: str, arguments: int) -> str:
    """Lets C call `snitch_exp` as `exp` too. The count of arguments tells it from the library's."""
    counts = range(max(arguments, _MOST_LIBRARY_ARGUMENTS), 0, -1)
    skipped = "".join(f"a{count}, " for count in reversed(counts))
    choices = "".join(f"{function if count == arguments else name}, " for count in counts)
    return f"""
/* In C, `{name}` with these {arguments} arguments means that function too. */
#ifndef __cplusplus
#ifndef {name}
#define {name.upper()}_CHOOSE({skipped}chosen, ...) chosen
#define {name}(...) {name.upper()}_CHOOSE(__VA_ARGS__, {choices}0)(__VA_ARGS__)
#endif
#endif
"""


def _callers(manifest: Manifest) -> str:
    harts, clusters = manifest.machine.harts, manifest.machine.clusters
    if clusters == 1:
        return f"""\
/* All {harts} harts must call this, with the same arguments.
 * Its results are in memory once all have returned.
 * `scratch` is TCDM of the size and alignment above.
 * It runs on any cluster, but on only one at a time."""
    return f"""\
/* All {harts} harts of all {clusters} clusters must call this, with the same arguments but for
 * `scratch`, which is TCDM of the caller's own cluster, of the size and alignment above.
 * The arguments must be in DRAM before any hart calls, and the results are there once all have
 * returned: put a barrier of all clusters, such as snrt_global_barrier(), on either side.
 * Take the status of the first cluster."""


def c_header(manifest: Manifest) -> str:
    function = name = manifest.symbol.replace("$", "_")
    if C_KEYWORD.fullmatch(name):
        function = name = f"snitch_{name}"
    elif CXX_KEYWORD.fullmatch(name):
        function = f"snitch_{name}"
    elif name == f"snitch_{manifest.signature.name}":
        name = own if LIBRARY_FUNCTION.fullmatch(own := manifest.signature.name) else name
    alias = "" if function == name else _alias(name, function, len(slots(manifest.signature)))
    macro = name.upper()
    records = [
        f"struct {name}_out{position} {{ {_pointee(result)} *data; "
        f"int32_t sizes[{len(result.shape)}]; }};\n"
        for position, result in enumerate(manifest.signature.results)
        if result.span is None
    ]
    names = _parameter_names(manifest.signature)
    declarations = (_declaration(manifest, name, s, names) for s in slots(manifest.signature))
    parameters = ",\n    ".join(declarations)
    label = "" if function == manifest.symbol else f" __asm__({json.dumps(manifest.symbol)})"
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

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {macro}_HARTS {manifest.machine.harts}
#define {macro}_CLUSTERS {manifest.machine.clusters}
#define {macro}_SCRATCH_BYTES {manifest.scratch_bytes}
#define {macro}_SCRATCH_ALIGNMENT 256
#define {macro}_STACK_BYTES {manifest.stack_bytes}

{_half_types(manifest)}{"".join(records)}\
{_callers(manifest)}{resident}
 * An array that it writes must not overlap another argument.
 * The status is 0 for success, and N if check N failed. */
int32_t {function}(
    {parameters}){label};
{alias}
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
