"""The package as a whole: its names, and its cover of the OpenCL API."""

import ast
import os
import re
import subprocess
import zipfile

import pytest

import cffi_cl as cl
from cffi_cl._base.query import Query
from cffi_cl._generated import queries
from cffi_cl._generated.needs import DEPRECATED, NEEDS
from cffi_cl._program import kernel_info
from cffi_cl._runtime.wrapper import Counted
from support import ROOT, python

pytestmark = pytest.mark.any_driver

PACKAGE = ROOT / "src/cffi_cl"
# Core functions that the library does without, and what gives their effect.
SERVED_OTHERWISE = {
    "clCloneKernel": cl.Kernel.bind,
    "clCreateKernelsInProgram": cl.Program.__iter__,
    "clEnqueueMapImage": cl.Image.map,
    "clEnqueueSVMFree": cl.svm_empty,
    "clSetEventCallback": cl.Event.add_done_callback,
    "clGetExtensionFunctionAddressForPlatform": cl.Platform.api,
}
CLASSES = [k for k in (getattr(cl, name) for name in cl.__all__) if isinstance(k, type)]
CLASSES += [
    k for k in vars(kernel_info).values() if getattr(k, "__module__", "") == kernel_info.__name__
]


def queries_of(kinds):
    return [q for k in kinds for b in k.__mro__ for q in vars(b).values() if isinstance(q, Query)]


def test_every_core_function_has_a_pythonic_route():
    routed = {query.getter for query in queries_of(CLASSES)}
    for kind in CLASSES:
        if issubclass(kind, Counted):
            routed |= {f"clRetain{kind._NOUN}", f"clRelease{kind._NOUN}"}
    files = [*PACKAGE.glob("_[mpr]*/**/*.py"), PACKAGE / "_driver/native.py"]
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Attribute):
            routed.add(node.attr)
        elif isinstance(node, ast.Constant):
            routed.add(node.value)
        elif isinstance(node, ast.JoinedStr):  # Such as f"clEnqueue{verb}Image".
            for verb in ("Read", "Write", "clCreateBuffer", "clCreateImage"):
                routed.add(
                    "".join(p.value if isinstance(p, ast.Constant) else verb for p in node.values)
                )
    core = {name for name, needs in NEEDS.items() if needs[0].isdigit()} - set(DEPRECATED)
    assert core - routed - SERVED_OTHERWISE.keys() == set()


def test_every_core_query_is_a_typed_property():
    generated = [k for k in vars(queries).values() if isinstance(k, type)]
    core = {q.name: q for q in queries_of(generated) if q.needs[0].isdigit()}
    assert len(core) >= 218
    assert core.keys() - {query.name for query in queries_of(CLASSES)} == set()
    opaque = [name for name, query in core.items() if query.form == "bytes"]
    assert all(re.search(r"_[UL]UID$|PROGRAM_IL$", name) for name in opaque), opaque


def test_the_stub_has_the_names_that_load_lazily():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text())
    declared = {(node.module, alias.name) for node in stub.body for alias in node.names}
    assert {name for _, name in declared} == {*cl.__all__, "__version__"}
    for module, name in declared:
        assert getattr(__import__(module, fromlist=[name]), name) is getattr(cl, name)


@pytest.mark.installs
@pytest.mark.timeout(600)
def test_the_sdist_builds_a_wheel_that_works_by_itself(tmp_path):
    python("-m", "build", "--outdir", tmp_path, ROOT, timeout=300)  # The wheel, from the sdist.
    (wheel,) = tmp_path.glob("cffi_cl-*-py3-none-any.whl")
    assert "cffi_cl/py.typed" in zipfile.ZipFile(wheel).namelist()
    python("-m", "venv", tmp_path / "new")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for command in (
        ["pip", "install", "--quiet", wheel],
        ["cffi-cl", "doctor"],
        ["python", "-c", "import cffi_cl.array as xp; assert xp.sort(xp.arange(4)).sum() == 6"],
    ):
        program = tmp_path / "new" / ("Scripts" if os.name == "nt" else "bin") / command[0]
        subprocess.run([program, *command[1:]], check=True, env=clean, cwd=tmp_path)
