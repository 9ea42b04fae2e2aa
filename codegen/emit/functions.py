"""The Implementation interface, what each function needs, and the stub of `raw`."""

from collections.abc import Iterator

from codegen.model import Function, Model, Variable
from codegen.naming import identifier, origin


def implementation(model: Model) -> Iterator[str]:
    yield '"""The seam between the library and a driver."""\n'
    yield "from __future__ import annotations\n"
    yield "from cffi_cl._base.implementation import CData, ImplementationBase\n\n"
    yield "class Implementation(ImplementationBase):"
    yield '    """The C functions as methods, which take and return what their prototypes say.\n'
    yield "    `platform.api` and each proxy are such objects. Subclass it to write a driver."
    yield "    A method that is not overridden goes to `call`, which raises `UnsupportedError`."
    yield '    """'
    for function in model.declarations.functions:
        names = "".join(f", {identifier(p.name)}" for p in function.parameters)
        call = f'self.call("{function.name}"{names})'
        yield f"\n    {_header(model, function, 'self')}"
        yield f'        """The C function of this name, of {origin(function.needs)}."""'
        match _annotation(model, function.result):
            case "None":
                yield f"        {call}"
            case "int":
                yield f"        return int({call})"
            case _:
                yield f"        return {call}"


def needs(model: Model) -> Iterator[str]:
    yield '"""The OpenCL version or the extension that provides each function."""\n'
    yield "NEEDS = {"
    yield from (f'    "{f.name}": "{f.needs}",' for f in model.declarations.functions)
    yield "}\n"
    yield "DEPRECATED: tuple[str, ...] = ("
    yield from (f'    "{f.name}",' for f in model.declarations.functions if f.deprecated)
    yield ")"


def prototypes(model: Model) -> Iterator[str]:
    yield '"""Each function\'s result, and each parameter as (name, base type, pointer depth)."""\n'
    yield f"HANDLES = frozenset({model.declarations.handles!r})"
    yield "PROTOTYPES: dict[str, tuple[str, tuple[tuple[str, str, int], ...]]] = {"
    for function in model.declarations.functions:
        parameters = tuple((p.name, p.base, p.depth) for p in function.parameters)
        yield f"    {function.name!r}: {(function.result.ctype, parameters)!r},"
    yield "}"


def raw_stub(model: Model) -> Iterator[str]:
    yield "from cffi_cl._base.implementation import CData\n"
    yield from (f"{_header(model, function)} ..." for function in model.declarations.functions)
    yield from (f"def stringFor_{group}(value: int, /) -> str: ..." for group in model.groups)


def _header(model: Model, function: Function, *first: str) -> str:
    typed = [f"{identifier(p.name)}: {_annotation(model, p)}" for p in function.parameters]
    parameters = ", ".join([*first, *typed, "/"] if typed else first)
    return f"def {function.name}({parameters}) -> {_annotation(model, function.result)}:"


def _annotation(model: Model, variable: Variable) -> str:
    if variable.ctype == "void":
        return "None"
    root = model.declarations.ancestry(variable.base)[-1]
    is_integer = root.endswith(("_t", "int")) and variable.depth == 0
    return "int" if is_integer else "CData"
