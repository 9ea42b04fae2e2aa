"""Reads types and prototypes with pycparser."""

import copy
import re
from collections.abc import Iterable
from pathlib import Path

import pycparser
from pycparser import c_ast, c_generator

from codegen.model import Declarations, Function, InputError, Place, Variable
from codegen.outline import Outline

_BUILT_IN = ["size_t", "intptr_t", "uintptr_t"] + [
    f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)
]
_render = c_generator.CGenerator().visit


def parse(text: str, type_names: Iterable[str] = ()) -> list[c_ast.Node]:
    """Parse C in which `type_names` and the types that cffi knows are declared."""
    names = [*_BUILT_IN, *type_names]
    prelude = "".join(f"typedef int {name};" for name in names)
    try:
        return list(pycparser.CParser().parse(f"{prelude}\n{text}").ext[len(names) :])
    except pycparser.c_parser.ParseError as error:
        raise InputError(f"{error}: cannot be parsed as C") from None


def read_declarations(text: str, outline: Outline) -> Declarations:
    cdef: dict[str, str] = {}
    typedefs = {}
    handles = []
    structs = {}
    functions = {}
    for node in parse(text):
        match node:
            case c_ast.Decl(type=c_ast.FuncDecl(), name="nanf"):
                continue  # cl_platform.h declares it, for CL_NAN.
            case c_ast.Decl(type=c_ast.FuncDecl()):
                functions[node.name] = _function(node, outline)
                node.storage = []
                # The headers' own pointer typedefs change name between releases.
                pointer = _with_stdcall(node).replace(
                    f"__stdcall {node.name}(", f"(__stdcall *{node.name}_pointer)(", 1
                )
                cdef[f"{node.name}_pointer"] = f"typedef {pointer}"
            case c_ast.Typedef(type=c_ast.TypeDecl(type=c_ast.IdentifierType(names=names))):
                typedefs[node.name] = " ".join(names)
            case c_ast.Typedef(
                type=c_ast.PtrDecl(type=c_ast.TypeDecl(type=c_ast.Struct(name=tag)))
            ):
                if tag.startswith("_cl_"):
                    handles.append(node.name)
            case c_ast.Typedef(type=c_ast.TypeDecl(type=c_ast.Struct(decls=[*fields]))):
                structs[node.name] = tuple(_variable(f.name, f.type) for f in fields if f.name)
            case c_ast.Typedef() | c_ast.Decl(name=None):
                pass
            case _:
                raise _place(node).error("expected a typedef or a function prototype")
        declaration = _with_stdcall(node)
        cdef.setdefault(node.name or declaration, declaration)
    return Declarations(
        "".join(cdef.values()), typedefs, tuple(handles), structs, tuple(functions.values())
    )


def _place(node: c_ast.Node) -> Place:
    return Place(Path(node.coord.file), node.coord.line)


def _function(node: c_ast.Decl, outline: Outline) -> Function:
    nodes = node.type.args.params if node.type.args else []
    if any(not isinstance(p, c_ast.Decl | c_ast.Typename) for p in nodes):
        raise _place(node).error(f"{node.name} has parameters without a type")
    parameters = [_variable(p.name or f"argument{i}", p.type) for i, p in enumerate(nodes)]
    surroundings = outline.of_function(_place(node))
    return Function(
        node.name,
        _variable("result", node.type.type),
        tuple(p for p in parameters if p.ctype != "void"),
        surroundings.needs,
        surroundings.deprecated,
    )


def _variable(name: str, node: c_ast.Node) -> Variable:
    node = inner = copy.deepcopy(node)
    depth, is_callback = 0, False
    while not isinstance(inner, c_ast.TypeDecl):
        depth += 1
        is_callback = is_callback or isinstance(inner, c_ast.FuncDecl)
        inner = inner.type
    inner.declname = None
    ctype = _render(c_ast.Typename(None, [], None, node))
    if isinstance(inner.type, c_ast.IdentifierType) and not is_callback:
        return Variable(name, ctype, " ".join(inner.type.names), depth)
    return Variable(name, ctype, "", depth)


def _with_stdcall(node: c_ast.Node) -> str:
    """A declaration in which every function is `__stdcall`, as on 32-bit Windows.

    pycparser rejects the keyword, so it goes in afterwards; cffi ignores it elsewhere.
    """
    text = re.sub(r"\(\*(\w*)\)\(", r"(__stdcall *\1)(", _render(node))
    if isinstance(node.type, c_ast.FuncDecl):
        text = re.sub(rf"\b{node.name}\(", f"__stdcall {node.name}(", text, count=1)
    return text + ";\n"
