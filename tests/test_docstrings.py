"""Every public entry has a docstring, and every example in one gives the output that it shows."""

import ast
import builtins
import collections.abc
import contextlib
import doctest
import functools
import inspect
import pydoc
import re
import types
import typing

import numpy as np
import numpy.typing
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import errors, gl, proxy, spirv
from cffi_cl._base.query import Query
from cffi_cl._generated import queries
from codegen import facts
from support import ROOT, needs

PACKAGE = ROOT / "src/cffi_cl"
MEMBERS = (
    types.FunctionType,
    classmethod,
    staticmethod,
    property,
    functools.cached_property,
    Query,
)
MADE_BY_THE_LIBRARY = """
    ArgumentInfo BoundLaunch BufferStream BuildInfo DeviceMemory Region SubGroupInfo
    TunedLaunch WorkGroupInfo spirv.Module""".split()
"""Constructors that only the library calls, with its internals."""


def examples():
    """Each string with a prompt in it. Reading the source also finds those set by assignment."""
    for file in sorted(PACKAGE.rglob("*.py")):
        source = file.read_text(encoding="utf-8")
        if ">>> " in source:
            module = ".".join(file.relative_to(PACKAGE).with_suffix("").parts)
            for name, string in strings_in(ast.parse(source), module):
                if any(line.lstrip().startswith(">>> ") for line in string.value.splitlines()):
                    yield pytest.param(name, file, string, id=name)


def strings_in(node, name):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield name, node
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        name = f"{name}.{node.name}"
    for child in ast.iter_child_nodes(node):
        yield from strings_in(child, name)


class Runner(doctest.DocTestRunner):
    def report_unexpected_exception(self, out, test, example, exc_info):
        error = exc_info[1]
        needs(not isinstance(error, cl.UnsupportedError), str(error).partition("support ")[2])
        super().report_unexpected_exception(out, test, example, exc_info)


@pytest.mark.parametrize(("name", "file", "string"), list(examples()))
def test_example(name, file, string, context, queue, tmp_path, monkeypatch):
    """It sees only these five names, and arrays that it makes without `device=` are on `queue`."""
    names = {"np": np, "cl": cl, "xp": xp, "context": context, "queue": queue}
    text = inspect.cleandoc(string.value)
    test = doctest.DocTestParser().get_doctest(text, names, name, str(file), string.lineno - 1)
    runner = Runner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    monkeypatch.chdir(tmp_path)
    with xp.using(queue):
        failed, attempted = runner.run(test, out=report.append)
    assert attempted
    assert not failed, "".join(report)


def public_entries():
    """The classes and functions outside `array`, and the members that our classes give them."""
    entries = {}
    for module in (cl, errors, gl, proxy, spirv):
        for name in dir(module):
            value = getattr(module, name)
            is_ours = getattr(value, "__module__", "").startswith("cffi_cl")
            is_imported = module is gl and is_ours and value.__module__ != gl.__name__
            if is_ours and callable(value) and not name.startswith("_") and not is_imported:
                entries[f"{module.__name__}.{name}"] = value
    for name, kind in list(entries.items()):
        for base in reversed(getattr(kind, "__mro__", ())):
            for attribute, member in vars(base).items():
                is_ours = base.__module__.startswith("cffi_cl") and not attribute.startswith("_")
                if is_ours and isinstance(member, MEMBERS):
                    entries[f"{name}.{attribute}"] = getattr(member, "__func__", member)
    return entries


@pytest.mark.any_driver
def test_no_public_entry_lacks_a_docstring():
    entries = public_entries()
    assert {"cffi_cl.Buffer.read", "cffi_cl.Device.name", "cffi_cl.gl.buffer"} < entries.keys()
    # Named tuples and dataclasses make a docstring of their fields.
    blank = [
        name
        for name, entry in entries.items()
        if not entry.__doc__ or entry.__doc__.startswith(f"{name.rpartition('.')[2]}(")
    ]
    assert blank == []


@pytest.mark.any_driver
def test_a_list_of_parameters_is_that_of_the_signature():
    documented, actual = {}, {}
    for name, entry in public_entries().items():
        text = inspect.cleandoc(entry.__doc__ or "")
        if section := re.search(r"(?s)Parameters\n-+\n(.*?)(\n\n|$)", text):
            listed = ", ".join(re.findall(r"(?m)^\S.*", section[1]))
            documented[name] = {word.lstrip("*") for word in listed.split(", ")}
            actual[name] = inspect.signature(entry).parameters.keys() - {"self", "cls", "unknown"}
    assert "cffi_cl.Buffer.read" in documented
    assert documented == actual


@pytest.mark.any_driver
def test_each_core_query_has_a_meaning_and_each_meaning_a_query():
    kinds = [kind for kind in vars(queries).values() if isinstance(kind, type)]
    known = [q for kind in kinds for q in vars(kind).values() if isinstance(q, Query)]
    core = {query.name for query in known if query.needs[0].isdigit()}
    assert core - facts.MEANINGS.keys() == set()
    assert facts.MEANINGS.keys() - {query.name for query in known} == set()
    assert "in bytes" in pydoc.render_doc(cl.Device.local_mem_size)


@pytest.mark.any_driver
def test_signatures_name_only_types_that_a_user_can_import():
    homes = (builtins, collections.abc, contextlib, typing, numpy.typing, cl, proxy, spirv)
    known = {name for home in homes for name in dir(home)}
    known |= {"Log", "_Enqueue"}  # What `cffi-cl trace` gives a Tracer, and the type of a method.
    private = set()
    for name, entry in public_entries().items():
        function = getattr(entry, "fget", getattr(entry, "func", entry))
        if inspect.isclass(entry):
            function = entry.__init__
        if name.removeprefix("cffi_cl.") not in MADE_BY_THE_LIBRARY:
            for annotation in getattr(function, "__annotations__", {}).values():
                words = re.findall(r"(?<![\w.])[A-Z_]\w*", str(annotation))
                private |= {(name, word) for word in words if word not in known}
    assert private == set()
