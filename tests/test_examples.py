"""The examples check themselves, and every block of code in the README and the manual runs."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks import chart
from support import ROOT, needs_pyopencl, needs_system, needs_tool, python, script, tool

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks_of(page):
    """The language, file name and text of each."""
    return re.findall(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```', page.read_text("utf-8"))


def code_of(page, language):
    return [text for kind, name, text in blocks_of(page) if kind == language and not name]


def pages_with(language):
    def marks(page):
        installs = re.search(r"(?m)^(make|micromamba) ", "".join(code_of(page, language)))
        return [pytest.mark.any_driver, *[pytest.mark.installs] * bool(installs)]

    pages = [page for page in PAGES if code_of(page, language)]
    return pytest.mark.parametrize(
        "page", [pytest.param(p, id=p.stem, marks=marks(p)) for p in pages]
    )


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example):
    if "clblast" in example.stem:
        needs_tool(ctypes.util.find_library("clblast"), "CLBlast")
    if "dask" in example.stem:
        pytest.importorskip("distributed")
    seconds = ["0.5"] if "tuned" in example.stem else []
    assert "matches NumPy" in python(example, *seconds, timeout=110).stdout


@pytest.mark.any_driver
def test_an_example_passes_strict_mypy_with_no_any_of_ours(tmp_path):
    options = ["--strict", "--disallow-any-expr", "--config-file=", f"--cache-dir={tmp_path}"]
    report = python(
        "-m", "mypy", *options, ROOT / "examples/typed_tour.py", check=False, timeout=110
    )
    # NumPy's own types have Any inside: an ndarray's, and the dtype that Buffer() takes.
    numpys = r'contains "Any" \(has type "(.*ndarray\[|type\[Buffer\])'
    errors = [line for line in report.stdout.splitlines() if ": error:" in line]
    assert [line for line in errors if not re.search(numpys, line)] == []
    assert "checked 1 source file" in report.stdout


@pytest.mark.any_driver
def test_no_block_is_left_out():
    for page in PAGES:
        assert 2 * len(blocks_of(page)) == page.read_text("utf-8").count("```"), page
        for language, name, _ in blocks_of(page):
            is_used = name in "".join(code_of(page, "sh"))
            assert is_used if name else language in ("python", "ipython", "sh", "text"), page


@pages_with("python")
def test_the_python_of_a_page_runs_from_top_to_bottom(page, tmp_path):
    code = "\n".join(code_of(page, "python"))
    if "import pyopencl" in code:
        needs_pyopencl()
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    assert "Traceback" not in python("-W", "error", "page.py", cwd=tmp_path).stderr


@pages_with("ipython")
def test_the_cells_of_a_page_run(page, tmp_path):
    (tmp_path / "cells.json").write_text(json.dumps(code_of(page, "ipython")))
    code = """
        import json, IPython
        shell = IPython.InteractiveShell.instance()
        for cell in json.load(open("cells.json")):
            shell.run_cell(cell).raise_error()"""
    assert "kernel void" in script(code, cwd=tmp_path, IPYTHONDIR=tmp_path).stdout


@pages_with("sh")
@pytest.mark.timeout(600)
def test_the_commands_of_a_page_run(page, tmp_path):
    needs_system("linux", feature="the GNU tools that the manual's commands use")
    commands, folder = "\n".join(code_of(page, "sh")), tmp_path / "work"
    for name in ("clang-15", "llvm-spirv-15", "oclgrind", "micromamba", "make"):
        if name in commands:
            tool(name)
    folder.mkdir()
    if "make " in commands:  # In a copy, which gets an environment of its own.
        scratch = shutil.ignore_patterns(".*", "__pycache__", "site", "dist")
        shutil.copytree(ROOT, folder, ignore=scratch, dirs_exist_ok=True)
    for _, name, text in blocks_of(page):
        if name:
            (folder / name).write_text(text, encoding="utf-8")
    start = f'python() {{ "{sys.executable}" "$@"; }}\ncffi-cl() {{ python -m cffi_cl "$@"; }}\n'
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "PYTEST"))}
    if "OCL_ICD_VENDORS" in commands:
        environment.pop("CFFI_CL_LIBRARY", None)
    # `make test` would otherwise run this test again.
    environment |= {"ARGS": "tests/program/test_launch.py", "CFFI_CL_CACHE_DIR": str(tmp_path)}
    with open(tmp_path / "output", "w+") as output:
        ended = subprocess.run(
            ["timeout", "500", "bash", "-euc", start + commands],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        )
    assert ended.returncode == 0, (tmp_path / "output").read_text()


@pytest.mark.any_driver
def test_the_chart_shows_the_table_beside_it():
    assert chart.CHART.read_text(encoding="utf-8") == chart.draw(), "run python -m benchmarks.chart"
