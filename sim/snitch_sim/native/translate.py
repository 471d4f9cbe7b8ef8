"""Derive one Cython file from the annotated Python modules that `snitch_sim.models` imports.

In one file, the C compiler can inline across modules. So their functions, classes and variables
share a namespace, and Python reaches them through `snitch_sim.models`.

The models stay plain Python that Ruff and Pyright check, and each declaration is written once:

- Annotations that name a type of `snitch_sim.native`, `bool`, an `IntEnum` or a compiled class
  become C types, as do `Annotated[list[u32], 8]` (an array) and a returned tuple of scalars, whose
  function must not raise. `u32(x)` casts.
- A class without base or decorator becomes a final extension type, with the attributes annotated
  in its body or its `__init__`. The garbage collector ignores it, so it must be in no cycle.
  One without an `__init__` is taken for a short-lived record, whose memory is kept for reuse.
- Functions and methods become C functions. Python can call those without a leading underscore,
  unless they are `@inline`, which puts their bodies into their callers.
- Integer constants in capitals and `IntEnum` members are replaced by their values.

This file runs before the project is installed, so it imports only the standard library.
"""

import ast
import textwrap
from pathlib import Path

MODELS = "snitch_sim.models"
NATIVE = "snitch_sim.native"
SCALARS = {"u8", "u16", "u32", "u64", "u128", "i8", "i16", "i32", "i64", "f32", "f64", "pointer"}
DIRECTIVES = (
    "# cython: language_level=3, annotation_typing=False, auto_pickle=False, binding=False,"
    " boundscheck=False, cdivision=True, infer_types=True, wraparound=False"
)
ARITHMETIC = {"min", "max", "range", "trailing_zeros", "load", "store", "prefetch", "fma", "fmaf"}
ARITHMETIC |= {"f32_from_bits", "f32_to_bits", "f64_from_bits", "f64_to_bits"}
BUILTINS = {"list", "dict", "set", "str", "bytes", "bytearray"}
SPARE_RECORDS = 1024


def evaluate(node: ast.expr, constants: dict[str, int]) -> int | None:
    """The value of an integer expression made of literals and known constants, if it is one."""
    match node:
        case ast.Constant(value=int() as value) if not isinstance(value, bool):
            return value
        case ast.Name() | ast.Attribute():
            return constants.get(ast.unparse(node))
        case ast.UnaryOp(op=ast.USub() | ast.Invert() as op, operand=operand):
            if (value := evaluate(operand, constants)) is not None:
                return -value if isinstance(op, ast.USub) else ~value
        case ast.BinOp(left=left, op=op, right=right) if not isinstance(op, ast.Div):
            a, b = evaluate(left, constants), evaluate(right, constants)
            if a is not None and b is not None:
                return eval(ast.unparse(ast.BinOp(ast.Constant(a), op, ast.Constant(b))))
    return None


def is_extension_type(node: ast.ClassDef) -> bool:
    return not node.bases and not node.decorator_list


def is_inline(node: ast.FunctionDef) -> bool:
    return [ast.unparse(decorator) for decorator in node.decorator_list] == ["inline"]


def harmless_names(trees: list[ast.Module]) -> set[str]:
    """What can be called without a test for an exception afterwards.

    Functions are known by their names alone, so all of one name have to be `@inline`, and must
    neither raise nor call anything else.
    """
    functions = [n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)]
    names = SCALARS | ARITHMETIC | {function.name for function in functions}
    while unsafe := names & {f.name for f in functions if not is_inline(f) or may_raise(f, names)}:
        names -= unsafe
    return names


def may_raise(node: ast.FunctionDef, harmless: set[str]) -> bool:
    return any(
        isinstance(part, ast.Raise | ast.Assert)
        or (isinstance(part, ast.Call) and ast.unparse(part.func).split(".")[-1] not in harmless)
        for part in ast.walk(node)
    )


def is_c_function(node: ast.FunctionDef) -> bool:
    return not node.name.startswith("__") and (not node.decorator_list or is_inline(node))


class Module:
    """One source file, and what its top-level names mean to C."""

    def __init__(self, name: str, root: Path, loaded: dict[str, "Module"]) -> None:
        self.name = name
        self.tree = ast.parse(source_path(root, name).read_text(encoding="utf-8"))
        self.compiled = any(
            isinstance(node, ast.ImportFrom) and node.module == NATIVE for node in self.tree.body
        )
        self.constants: dict[str, int] = {}
        self.types = {scalar: scalar for scalar in SCALARS} | {"bool": "bint"}
        self.classes: set[str] = set()
        for node in self.tree.body:
            if isinstance(node, ast.ImportFrom):
                self._import(node, root, loaded)
            else:
                self._define(node)
        loaded[name] = self  # after those that it imports

    def _import(self, node: ast.ImportFrom, root: Path, loaded: dict[str, "Module"]) -> None:
        name = node.module or ""
        if name.startswith("snitch_sim.") and name != NATIVE:
            other = loaded.get(name) or Module(name, root, loaded)
            for wanted in (alias.name for alias in node.names):
                for key, value in other.constants.items():
                    if key.partition(".")[0] == wanted:
                        self.constants[key] = value
                if wanted in other.types:
                    self.types[wanted] = other.types[wanted]
                if wanted in other.classes:
                    self.classes.add(wanted)

    def _define(self, node: ast.stmt) -> None:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if name.isupper() and (number := evaluate(value, self.constants)) is not None:
                self.constants[name] = number
            case ast.ClassDef(bases=[ast.Name(id="IntEnum")]):
                self._define_enum(node)
            case ast.ClassDef(name=name) if self.compiled and is_extension_type(node):
                self.types[name] = name
                self.classes.add(name)

    def _define_enum(self, node: ast.ClassDef) -> None:
        self.types[node.name] = "int"
        value = 0
        for member in node.body:
            if isinstance(member, ast.Assign):
                given = evaluate(member.value, self.constants)
                value = value + 1 if given is None else given  # `auto()` counts on
                self.constants[f"{node.name}.{ast.unparse(member.targets[0])}"] = value

    def c_type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.Constant(value=str() as text):
                return self.c_type(ast.parse(text, mode="eval").body)
            case ast.Name(id=name):
                return self.types.get(name, name if name in BUILTINS else "object")
            case ast.BinOp(left=ast.Name(id=name), right=ast.Constant(value=None)):
                return name if name in self.classes else "object"
            case ast.Subscript(
                value=ast.Name(id="Annotated"),
                slice=ast.Tuple(elts=[ast.Subscript(slice=element), length]),
            ):
                return f"{self.c_type(element)}[{evaluate(length, self.constants)}]"
            case ast.Subscript(value=ast.Name(id="tuple"), slice=ast.Tuple(elts=elements)):
                types = [self.c_type(element) for element in elements]
                if set(types) <= SCALARS | {"bint", "int"}:
                    return f"({', '.join(types)})"
            case ast.Subscript(value=container):
                return self.c_type(container)
        return "object"


class Body(ast.NodeTransformer):
    """Rewrites statements for Cython, collecting the annotations that it removes."""

    def __init__(self, module: Module, returns_status: bool, result: str) -> None:
        self.module = module
        self.returns_status = returns_status
        self.result = result
        self.declared: dict[str, str] = {}

    def visit(self, node: ast.AST) -> ast.AST | None:
        value = evaluate(node, self.module.constants) if isinstance(node, ast.expr) else None
        if value is None or value >= 1 << 64:
            return super().visit(node)
        # Without a suffix, Cython computes with a wide literal as a Python object.
        suffix = "ULL" if value >= 1 << 31 else "LL" if value < -(1 << 31) else ""
        return ast.Name(f"({value}{suffix})" if value < 0 else f"{value}{suffix}")

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        value = evaluate(node.left, self.module.constants)
        self.generic_visit(node)
        if isinstance(node.op, ast.LShift) and value is not None and value >= 0:
            node.left = ast.Name(f"{value}ULL")  # C would shift a 32-bit `int`
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in SCALARS:
            return ast.Name(f"(<{node.func.id}>({ast.unparse(node.args[0])}))")
        return node

    def _as(self, c_type: str | None, value: ast.expr) -> ast.expr:
        """Pyright has checked what comes out of a list or a queue, so Cython need not."""
        if c_type in self.module.classes and isinstance(value, ast.Subscript | ast.Call):
            return ast.Name(f"(<{c_type}>({ast.unparse(value)}))")
        return value

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if self.returns_status:
            return ast.Return(ast.Constant(0))
        self.generic_visit(node)
        return ast.Return(node.value and self._as(self.result, node.value))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        c_type = self.declared.get(ast.unparse(node.targets[0]))
        self.generic_visit(node)
        node.value = self._as(c_type, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.declared[ast.unparse(node.target)] = self.module.c_type(node.annotation)
        if node.value is None:
            return ast.Pass()
        return self.visit_Assign(ast.Assign([node.target], node.value, lineno=node.lineno))


def failure_clause(result: str, raises: bool) -> str:
    """How a function signals an exception. By default, callers would ask Python after each call."""
    if result.startswith("("):
        return " noexcept"
    if result in SCALARS | {"bint", "int"}:
        return f" except? <{result}>-1" if raises else " noexcept"
    return ""


def indent(lines: list[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines or ["pass"]]


def defined_name(node: ast.stmt) -> str | None:
    match node:
        case (
            ast.ClassDef(name=name)
            | ast.FunctionDef(name=name)
            | ast.Assign(targets=[ast.Name(id=name)])
            | ast.AnnAssign(target=ast.Name(id=name))
        ):
            return name
    return None


class Translation:
    """One module's lines of Cython."""

    def __init__(self, module: Module, loaded: dict[str, Module], harmless: set[str]) -> None:
        self.module = module
        self.loaded = loaded
        self.harmless = harmless
        self.lines = [f"# {module.name}"]
        self.names: list[str] = []
        for node in module.tree.body:
            name = defined_name(node)
            if name not in module.constants:
                self.names += [name] if name else []
                self.lines += self._statement(node)

    def _statement(self, node: ast.stmt) -> list[str]:
        match node:
            case ast.ImportFrom(module=str() as source):
                if source == NATIVE or (source in self.loaded and self.loaded[source].compiled):
                    return []
                replaced = self.module.constants.keys() | self.module.types.keys()
                node.names = [alias for alias in node.names if alias.name not in replaced]
                return [ast.unparse(node)] if node.names else []
            case ast.ClassDef() if is_extension_type(node):
                return self._extension_type(node)
            case ast.FunctionDef():
                return self._function(node)[0]
            case ast.AnnAssign(target=target, annotation=annotation, value=ast.expr() as value):
                name = ast.unparse(target)
                return [f"cdef {self.module.c_type(annotation)} {name} = {ast.unparse(value)}"]
            case ast.Expr(value=ast.Constant()):
                return []
            case _:
                return [ast.unparse(node)]

    def _extension_type(self, node: ast.ClassDef) -> list[str]:
        attributes: dict[str, str] = {}
        methods: list[str] = []
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                attributes[ast.unparse(member.target)] = self.module.c_type(member.annotation)
            elif isinstance(member, ast.FunctionDef):
                definition, annotated = self._function(member)
                methods += definition
                attributes |= annotated
        fields = [
            f"cdef {'' if name.startswith('_') else 'public '}{c_type} {name}"
            for name, c_type in attributes.items()
        ]
        header = ["@cython.final", "@cython.no_gc"]
        if "__init__" not in map(defined_name, node.body):
            header.append(f"@cython.freelist({SPARE_RECORDS})")
        return [*header, f"cdef class {node.name}:", *indent(fields + methods)]

    def _function(self, node: ast.FunctionDef) -> tuple[list[str], dict[str, str]]:
        """A function's definition, and the attributes that it annotates."""
        # A procedure returns a status, which callers test faster than the interpreter's state.
        procedure = is_c_function(node) and ast.unparse(node.returns or ast.Name("None")) == "None"
        raises = not is_inline(node) or may_raise(node, self.harmless)
        body = Body(self.module, procedure, self.module.c_type(node.returns))
        statements = [ast.unparse(body.visit(line) or ast.Pass()) for line in node.body]
        attributes = {k[5:]: v for k, v in body.declared.items() if k.startswith("self.")}
        local = [f"cdef {v} {k}" for k, v in body.declared.items() if "." not in k]
        names = [
            f"{self.module.c_type(arg.annotation)} {arg.arg}" if arg.annotation else arg.arg
            for arg in node.args.args
        ]
        required = len(names) - len(node.args.defaults)
        defaults = [ast.unparse(body.visit(value) or value) for value in node.args.defaults]
        optional = [f"{n}={value}" for n, value in zip(names[required:], defaults, strict=True)]
        signature = f"{node.name}({', '.join(names[:required] + optional)})"
        if not is_c_function(node):
            header = [f"@{ast.unparse(d)}" for d in node.decorator_list] + [f"def {signature}:"]
            return header + indent(local + statements), attributes
        kind = "cdef inline" if is_inline(node) else "cdef" if node.name[0] == "_" else "cpdef"
        result = "int" if procedure else self.module.c_type(node.returns)
        clause = failure_clause(result, raises)
        return [f"{kind} {result} {signature}{clause}:", *indent(local + statements)], attributes


def source_path(root: Path, name: str) -> Path:
    path = root.joinpath(*name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def write_if_changed(path: Path, text: str) -> None:
    """Keep the time stamp of an unchanged file, so that it is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def translate(root: Path, output: Path) -> Path:
    """Write the Cython file of `MODELS` under `output`, and return its path."""
    loaded: dict[str, Module] = {}
    models = Module(MODELS, root, loaded)
    declarations = root / "snitch_sim/native/declarations.pxi"
    lines = [DIRECTIVES, "cimport cython", declarations.read_text(encoding="utf-8")]
    owners: dict[str, str] = {}
    harmless = harmless_names([module.tree for module in loaded.values() if module.compiled])
    for module in loaded.values():
        if module.compiled:
            translation = Translation(module, loaded, harmless)
            lines += translation.lines
            for name in translation.names:
                if owners.setdefault(name, module.name) != module.name:
                    raise NameError(f"{owners[name]} and {module.name} both define `{name}`")
    lines += [f"{name} = {value}" for name, value in models.constants.items() if "." not in name]
    source = output / "models.pyx"
    write_if_changed(source, "\n".join(lines) + "\n")
    return source
