"""The SPIR-V tables, and the enums made of them."""

from collections.abc import Iterator, Mapping

from codegen.grammar import Entry, Grammar
from codegen.naming import identifier


def tables(grammar: Grammar) -> Iterator[str]:
    yield '"""The SPIR-V grammar: by number, names and the operands that follow."""\n'
    yield "Operands = tuple[tuple[str, str], ...]"
    yield "Table = dict[int, tuple[tuple[str, ...], Operands]]\n"
    for name, table in (("INSTRUCTIONS", grammar.instructions), ("OPENCL_STD", grammar.opencl_std)):
        yield from (f"{name}: Table = {{", *_rows(table, "    "), "}")
    yield "ENUMS: dict[str, Table] = {"
    for kind, table in grammar.enums.items():
        yield from (f"    {kind!r}: {{", *_rows(table, "        "), "    },")
    yield "}"
    yield f"MASKS = frozenset({grammar.masks!r})"
    yield f"PAIRS: dict[str, tuple[str, ...]] = {dict(grammar.pairs)!r}"


def enums(_: Grammar) -> Iterator[str]:
    yield '"""An enum per SPIR-V operand kind, and `Op`. Each is made on first use."""\n'
    yield "from cffi_cl._base.enums import EnumFactory"
    yield "from cffi_cl._generated.spirv_grammar import ENUMS, INSTRUCTIONS, MASKS\n"
    yield "factory = EnumFactory("
    yield "    {"
    yield "        kind: (kind, kind in MASKS, tuple((n, n, v) for v in rows for n in rows[v][0]))"
    yield '        for kind, rows in {"Op": INSTRUCTIONS, **ENUMS}.items()'
    yield "    },"
    yield '    "cffi_cl.spirv",'
    yield ")"
    yield "__all__ = factory.names"
    yield "__getattr__ = factory.by_name"


def stub(grammar: Grammar) -> Iterator[str]:
    kinds = {"Op": grammar.instructions, **grammar.enums}
    yield "from cffi_cl._base.enums import EnumFactory, OpenEnum, OpenFlag\n"
    yield "factory: EnumFactory"
    yield f"__all__ = {list(kinds)}"
    for kind, table in kinds.items():
        yield f"\nclass {kind}({'OpenFlag' if kind in grammar.masks else 'OpenEnum'}):"
        # Such as None and 1D are reached by subscript.
        members = [(n, v) for v, e in table.items() for n in e.names if n.isidentifier()]
        yield from [f"    {n} = {v}" for n, v in members if identifier(n) == n] or ["    ..."]


def _rows(table: Mapping[int, Entry], indent: str) -> Iterator[str]:
    return (
        f"{indent}{number}: {(entry.names, entry.operands)!r}," for number, entry in table.items()
    )
