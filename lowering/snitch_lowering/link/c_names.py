"""Names that a function cannot have in C or C++."""

import re

C_KEYWORD = re.compile(
    "auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float|for|"
    "goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|"
    "true|typedef|union|unsigned|void|volatile|while|asm|typeof|class|new|delete|template|this|"
    r"_(Align(as|of)|Atomic|Bool|Complex|Generic|Imaginary|Noreturn|Static_assert|Thread_local)|"
    r"\w+_t"
)
CXX_KEYWORD = re.compile(
    "align(as|of)|(and|or|xor|not)(_eq)?|bitand|bitor|catch|compl|concept|const(eval|expr|init)|"
    "(const|dynamic|reinterpret|static)_cast|co_(await|return|yield)|decltype|explicit|export|"
    "friend|mutable|namespace|noexcept|nullptr|operator|private|protected|public|requires|"
    "static_assert|std|thread_local|throw|try|typeid|typename|using|virtual"
)
"""Those that are free in C."""
LIBRARY_FUNCTION = re.compile(
    "(c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt)|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)|fabs|"
    "fdim|floor|fma|fmax|fmin|fmod|frexp|hypot|ilogb|ldexp|[lt]?gamma|log(10|1p|2|b)|l{0,2}rint|"
    "l{0,2}round|modf|nan|nearbyint|next(after|toward)|remainder|remquo|scalbl?n|sincos|trunc|"
    "cabs|carg|cimag|conj|creal|[jy][01n])[fl]?|is(finite|inf|nan|normal)|signbit|"
    "l{0,2}(abs|div)|abort|exit|bsearch|qsort|s?rand(om)?|(m|c|re)alloc|free|"
    "mem(chr|cmp|cpy|move|set)|str(n?(cat|cmp|cpy)|len)|(f|s|sn)?printf|putchar|puts|"
    "clock|time|open|close|read|write|remove|rename|index|select|signal|system"
)
"""The linker would send the program's own calls of such a function to an object that defined it."""
