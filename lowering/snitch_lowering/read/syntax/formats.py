"""The ops whose syntax is a fixed sequence, each given as one line of a small notation.

    %  %*      an operand; any number of them. `%1` is put after the others, `%-` is dropped
    t  t*      a type that says nothing new; one or more. IREE's `{%size}` may follow
    r  r*      the type of a result; of one or more. `r()` may be in parentheses
    fn         a function type, for its results
    =index     a result of type index. `=element` is one of the first operand's element type
    dims       IREE's `{%size}`, if present
    map        an affine map without its keyword, as the attribute `permutation`
    {}         an optional attribute dictionary
    $name      an attribute
    'name      a keyword or string, kept as an attribute
    [name]     a list of sizes, some of them operands. `(name)` is one in parentheses
    region     a region
    ?( ... )?  present if its first item is

Anything else stands for itself.
"""

from xdsl.dialects.builtin import AffineMapAttr, IndexType, StringAttr
from xdsl.ir import Attribute, Region, SSAValue, TypedAttribute

from snitch_lowering.analysis.operations import element_of
from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.parts import Parts, Syntax

_SLICE = "[static_offsets] [static_sizes] [static_strides]"
_TILES = (
    "?( outer_dims_perm = $outer_dims_perm )? inner_dims_pos = $inner_dims_pos"
    " inner_tiles = [static_inner_tiles] into % {} : t -> r"
)
_YIELD = "{} ?( %* : t* )?"
_REASSOCIATE = "% $reassociation ?( output_shape [static_output_shape] )? {} : t into r"
_AFFINITY = "?( on ( $affinity ) )?"

FORMATS = {
    "affine.yield": _YIELD,
    "bufferization.alloc_tensor": "( %* ) ?( copy ( % ) )? ?( size_hint = % )? {} : r",
    "bufferization.materialize_in_destination": "% in ?( restrict )? ?( writable )? % {} : fn",
    "flow.tensor.bitcast": "% : t -> r {}",
    "flow.tensor.clone": "% : r {}",
    "flow.tensor.constant": "{} $value",
    "flow.tensor.empty": ": r {}",
    "flow.tensor.load": "% ?( [ %* ] )? : t {} =element",
    "flow.tensor.reshape": "% : t -> r {}",
    "flow.tensor.slice": "% [ %* for %* ] : t -> r {}",
    "flow.tensor.splat": "% : r {}",
    "flow.tensor.store": "% , % ?( [ %* ] )? : r {}",
    "flow.tensor.tie_shape": "% : r {}",
    "flow.tensor.transfer": "% : r to $target {}",
    "flow.tensor.update": "% , % [ %* ] : t -> %- as r {}",
    "hal.buffer_view.dim": "< % : t > [ $index ] : r",
    "hal.devices.get": "% {} : r",
    "hal.fence.await": (
        "until ( [ %* ] ) timeout_millis ( % ) ?( flags ( 'flags ) )? : r ?( attributes {} )?"
    ),
    "hal.fence.create": "device ( % : t ) flags ( 'flags ) : r ?( attributes {} )?",
    "hal.fence.signal": "< % : t > ?( attributes {} )?",
    "hal.tensor.alias": f"{_AFFINITY} ?( wait ( %1 ) = > )? % : r to % : t {{}}",
    "hal.tensor.barrier": "join ( %* : r* ) = > % : t ?( attributes {} )?",
    "hal.tensor.export": f"{_AFFINITY} % ?( 'name )? : $source_encoding dims ?( as t )? -> r {{}}",
    "hal.tensor.import": (
        f"{_AFFINITY} ?( wait ( %1 ) = > )? ?( consume )? % ?( 'name )?"
        " : t -> $target_encoding ?( as r )? dims {}"
    ),
    "iree_linalg_ext.yield": _YIELD,
    "iree_tensor_ext.bitcast": "% : t -> r {}",
    "iree_tensor_ext.compute_barrier.end": "% : t -> r {}",
    "iree_tensor_ext.compute_barrier.start": "% : t -> r {}",
    "linalg.init_tensor": "[static_sizes] {} : r",
    "linalg.pack": f"% ?( padding_value ( %1 : t ) )? {_TILES}",
    "linalg.unpack": f"% {_TILES}",
    "memref.atomic_rmw": "'kind % , % [ %* ] {} : fn",
    "memref.atomic_yield": "% {} : t",
    "memref.cast": "% {} : t to r",
    "memref.copy": "% , % {} : t to t",
    "memref.distinct_objects": "%* {} : r*",
    "memref.expand_shape": _REASSOCIATE,
    "memref.generic_atomic_rmw": "% [ %* ] : t region {} =element",
    "memref.memory_space_cast": "% {} : t to r",
    "memref.prefetch": "% [ %* ] , 'access , locality < $locality > , 'cache {} : t",
    "memref.rank": "% {} : t =index",
    "memref.realloc": "% ?( ( % ) )? {} : t to r",
    "memref.reshape": "% ( % ) {} : fn",
    "memref.transpose": "% map {} : t to r",
    "scf.execute_region": "?( -> r() )? ?( no_inline )? region {}",
    "scf.forall.in_parallel": "region {}",
    "tensor.bitcast": "% {} : t to r",
    "tensor.empty": "( %* ) {} : r",
    "tensor.expand_shape": _REASSOCIATE,
    "tensor.from_elements": "%* {} : r",
    "tensor.gather": "% [ % ] gather_dims ( $gather_dims ) ?( unique )? {} : fn",
    "tensor.generate": "%* region {} : r",
    "tensor.parallel_insert_slice": f"% into % {_SLICE} {{}} : t into t",
    "tensor.rank": "% {} : t =index",
    "tensor.scatter": "% into % [ % ] scatter_dims ( $scatter_dims ) ?( unique )? {} : fn",
    "tm_tensor.yield": _YIELD,
    "affine.delinearize_index": "% into (static_basis) {} : r*",
    "affine.linearize_index": "?( disjoint )? [ %* ] by (static_basis) {} : r",
    "util.global.load": "?( immutable )? $global {} : r",
    "util.global.store": "% , $global {} : t",
    "util.null": "{} : r",
    "util.optimization_barrier": "{} %* : r*",
    "util.unfoldable_constant": "{} $value",
}


class _Reading:
    """The state of reading one op by its format."""

    def __init__(self, parser: AttributeParser) -> None:
        self.parser = parser
        self.operands: list[SSAValue] = []
        self.later: list[SSAValue] = []
        self.sizes: list[SSAValue] = []
        self.results: list[Attribute] = []
        self.attributes: dict[str, Attribute] = {}
        self.regions: list[Region] = []

    def starts(self, item: str) -> bool:
        if item.startswith("'"):
            return self.parser.text.startswith('"', self.parser.pos)
        return self.parser.at("%" if item.startswith("%") else item)

    def dims(self) -> None:
        if self.parser.at("{") and self.parser.ahead() == "%":
            self.sizes += self.parser.listed(self.parser.value, "{}")

    def type(self) -> Attribute:
        parsed = self.parser.parse_type()
        self.dims()
        return parsed

    def read(self, item: str) -> None:
        parser = self.parser
        match item:
            case "%":
                self.operands.append(parser.value())
            case "%1":
                self.later.append(parser.value())
            case "%-":
                parser.value()
            case "%*":
                self.operands += parser.listed(parser.value) if parser.at("%") else []
            case "t" | "t*" | "r" | "r*":
                types = parser.listed(self.type) if item.endswith("*") else [self.type()]
                self.results += types if item.startswith("r") else []
            case "r()":
                self.results += parser.types()
            case "dims":
                self.dims()
            case "fn":
                self.results += parser.parse_function_type().outputs.data
            case "=index":
                self.results.append(IndexType())
            case "=element":
                self.results.append(element_of(self.operands[0].type))
            case "{}":
                self.attributes |= parser.parse_optional_attr_dict()
            case "map":
                self.attributes["permutation"] = AffineMapAttr(parser.parse_affine_map())
            case "region":
                self.regions.append(parser.parse_region())
            case _ if item.startswith("$"):
                self.attributes[item[1:]] = parser.parse_attribute()
            case _ if item.startswith("'"):
                self.attributes[item[1:]] = StringAttr(parser.parse_identifier_or_str_literal())
            case _ if item[0] + item[-1] in ("[]", "()"):
                self.attributes[item[1:-1]] = parser.mixed_list(self.sizes, item[0] + item[-1])
            case _:
                parser.need(item)


def _parse_by_format(parser: AttributeParser, name: str) -> Parts:
    reading = _Reading(parser)
    items = FORMATS[name].split()
    position = 0
    while position < len(items):
        if items[position] == "?(":
            if not reading.starts(items[position + 1]):
                position = items.index(")?", position)
        elif items[position] != ")?":
            reading.read(items[position])
        position += 1
    # These ops name the type of their result only once, as part of an attribute.
    if not reading.results and "target_encoding" in reading.attributes:
        reading.results.append(reading.attributes["target_encoding"])
    if isinstance(value := reading.attributes.get("value"), TypedAttribute):
        reading.results.append(value.get_type())
    operands = reading.operands + reading.later + reading.sizes
    return Parts(operands, reading.results, reading.attributes, reading.regions)


SYNTAX: dict[str, Syntax] = dict.fromkeys(FORMATS, _parse_by_format)
