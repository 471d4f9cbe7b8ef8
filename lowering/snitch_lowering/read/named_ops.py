"""The table of MLIR's named structured ops.

A contraction, convolution or pooling is its operands' subscripts, one letter for each loop, as for
`einsum`. In an image, D, H and W are windows: the output's position `d`, `h` or `w` times the
stride, plus the filter's position `t`, `r` or `s` times the dilation.
"""

from typing import NamedTuple


class NamedOp(NamedTuple):
    subscripts: str
    combine: str = "product"
    """`product` adds up the products of both inputs. A pooling combines its first input alone."""
    quantized: bool = False
    """Two more inputs are zero points, which are subtracted from the factors."""


WINDOWS = {"D": "dt", "H": "hr", "W": "ws"}

_PRODUCTS = {
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "batch_matvec": "bmk,bk->bm",
    "batch_mmt4d": "bmkil,bnkjl->bmnij",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "batch_vecmat": "bk,bkn->bn",
    "conv_1d": "W,s->w",
    "conv_1d_ncw_fcw": "ncW,fcs->nfw",
    "conv_1d_nwc_wcf": "nWc,scf->nwf",
    "conv_2d": "HW,rs->hw",
    "conv_2d_nchw_fchw": "ncHW,fcrs->nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW,fgcrs->ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcrs->ngfhw",
    "conv_2d_nhwc_fhwc": "nHWc,frsc->nhwf",
    "conv_2d_nhwc_hwcf": "nHWc,rscf->nhwf",
    "conv_2d_nhwgc_gfhwc": "nHWgc,gfrsc->nhwgf",
    "conv_3d": "DHW,trs->dhw",
    "conv_3d_ncdhw_fcdhw": "ncDHW,fctrs->nfdhw",
    "conv_3d_ndhwc_dhwcf": "nDHWc,trscf->ndhwf",
    "depthwise_conv_1d_ncw_cw": "ncW,cs->ncw",
    "depthwise_conv_1d_nwc_wc": "nWc,sc->nwc",
    "depthwise_conv_1d_nwc_wcm": "nWc,scm->nwcm",
    "depthwise_conv_2d_nchw_chw": "ncHW,crs->nchw",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,rsc->nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,rscm->nhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW,ctrs->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc,trsc->ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc,trscm->ndhwcm",
    "dot": "k,k->",
    "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "matmul_unsigned": "mk,kn->mn",
    "matvec": "mk,k->m",
    "mmt4d": "mkil,nkjl->mnij",
    "vecmat": "k,kn->n",
}
_QUANTIZED = {"quantized_matmul": "matmul", "quantized_batch_matmul": "batch_matmul"} | {
    f"{name}_q": name
    for name in (
        *("conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwc_fhwc", "conv_2d_nhwc_hwcf"),
        *("conv_2d_nhwgc_gfhwc", "conv_3d_ndhwc_dhwcf"),
        *("depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
    )
}
_POOLINGS = {
    "ncw": ("ncW,s->ncw", "sum max"),
    "nwc": ("nWc,s->nwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("ncHW,rs->nchw", "sum max"),
    "nhwc": ("nHWc,rs->nhwc", "sum max min max_unsigned min_unsigned"),
    "ndhwc": ("nDHWc,trs->ndhwc", "sum max min"),
}

REDUCTIONS = (
    {f"linalg.{name}": NamedOp(subscripts) for name, subscripts in _PRODUCTS.items()}
    | {f"linalg.{q}": NamedOp(_PRODUCTS[name], quantized=True) for q, name in _QUANTIZED.items()}
    | {
        f"linalg.pooling_{layout}_{combine}": NamedOp(subscripts, combine.replace("sum", "add"))
        for layout, (subscripts, combines) in _POOLINGS.items()
        for combine in combines.split()
    }
)


class Function(NamedTuple):
    """The scalar op behind an elementwise function, for each kind of element that it takes."""

    on_floats: str | None
    on_integers: str | None = None
    on_booleans: str | None = None


_MATH = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "erf", "exp", "floor"),
    *("log", "log10", "log1p", "log2", "powf", "round", "rsqrt", "sin", "sqrt", "tan", "tanh"),
)
FUNCTIONS = {name: Function(f"math.{name}") for name in _MATH} | {
    "abs": Function("math.absf", "math.absi"),
    "add": Function("arith.addf", "arith.addi", "arith.ori"),
    "div": Function("arith.divf", "arith.divsi"),
    "div_unsigned": Function(None, "arith.divui"),
    "max": Function("arith.maximumf", "arith.maxsi"),
    "max_unsigned": Function("arith.maximumf", "arith.maxui"),
    "min": Function("arith.minimumf", "arith.minsi"),
    "min_unsigned": Function("arith.minimumf", "arith.minui"),
    "mul": Function("arith.mulf", "arith.muli", "arith.andi"),
    "negf": Function("arith.negf"),
    "select": Function("arith.select", "arith.select"),
    "sub": Function("arith.subf", "arith.subi"),
}

ELEMENTWISE = (
    *(f"linalg.{name}" for name in (*FUNCTIONS, "reciprocal", "square", "copy", "fill")),
    *("linalg.elementwise", "linalg.elemwise_binary", "linalg.elemwise_unary"),
)

NAMES = (
    *REDUCTIONS,
    *ELEMENTWISE,
    *(f"linalg.{name}" for name in ("broadcast", "contract", "fill_rng_2d", "map", "reduce")),
    *("linalg.softmax", "linalg.transpose"),
)
