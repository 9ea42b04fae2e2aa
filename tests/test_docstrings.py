"""Every example in a docstring runs, and gives the output that it shows."""

import ast
import doctest
import inspect

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from support import ROOT, needs

PACKAGE = ROOT / "src/cffi_cl"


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
