"""The attributes that are understood. Any other that may be part of an op's meaning is refused."""

from collections.abc import Iterable

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

_READ = """
    case_operand_segments cases cast condition dilations dimension dimension_map dimensions fastmath
    fun gather_dims global inclusive index indexing_maps initial_value inner_dims_pos is_mutable
    kind lowerBoundMap lowerBoundsGroups lowerBoundsMap map operandSegmentSizes
    operand_segment_sizes outer_dims_perm permutation pred reductions roundingmode scatter_dims
    source_encoding staticLowerBound staticStep staticUpperBound static_basis static_inner_tiles
    static_offsets static_sizes static_strides step steps strides sym_name target_encoding type
    upperBoundMap upperBoundsGroups upperBoundsMap value
"""
_HINTS = """
    affinity alignment arg_attrs branch_weights compilation_info consume decomposition_config
    disjoint dlti flags inlining_policy invariant isDataCache isExact isWrite is_immutable is_stable
    localityHint lowering_config mapping memory_space name no_inline nonNeg nontemporal
    overflowFlags read_only res_attrs restrict sym_visibility target tied_operands unique
    unique_indices writable
"""
"""Promises about the operands, and advice to other compilers: no result depends on them."""

_KNOWN = frozenset((_READ + _HINTS).split())
_OWN = {"tm_tensor.attention": ("scale",)}
_CHANGING_DIALECTS = ("iree_linalg_ext.", "tm_tensor.")


def unknown_attribute(op: Operation, properties: Iterable[str]) -> str | None:
    """`properties` are the names in angle brackets, which belong to the op's definition.

    MLIR itself ignores an attribute in braces that the op does not define. But the ops of some
    dialects gain attributes from release to release, and print them there.
    """
    if op.name.startswith(_CHANGING_DIALECTS):
        properties = [name for name in op.attributes if "." not in name and name[:1] != "_"]
    for name in properties:
        defined = op.get_irdl_definition().properties if isinstance(op, IRDLOperation) else ()
        if not (name in _KNOWN or name in defined or name in _OWN.get(op.name, ())):
            return name
    return None
