"""What the compiler did: its warnings, a kernel's figures, and printf in a notebook."""

import importlib.util
import json
import time
import warnings

import pytest

import cffi_cl as cl
from cffi_cl._program.build.diagnostics import warn_of
from cffi_cl._program.build.source import Source
from support import logs_warnings, needs, needs_tool, script


def warnings_of(action, build, *arguments, times=1, **options):
    with warnings.catch_warnings(record=True, action=action) as caught:
        for _ in range(times):
            build(*arguments, **options)
    assert {warning.category for warning in caught} <= {cl.CompilerWarning}
    return [(w.filename.replace("\\", "/"), w.lineno, str(w.message)) for w in caught]


def test_a_warning_names_the_users_line_also_from_the_cache(context, tmp_path):
    needs(logs_warnings(), "warnings in the log of a good build")
    (tmp_path / "part.h").write_text("\n\nint part(int a) { if (a) return 1; }\n")
    (tmp_path / "k.cl").write_text(
        '#include "part.h"\n#warning look here\ntypedef struct { int a; } Probed;\n'
        f"kernel void k{time.time_ns()}(Probed p) {{}}"
    )
    build = (cl.Program.from_file, context, tmp_path / "k.cl")
    first = sorted(warnings_of("always", *build, defines={"A": 1}))
    folder = tmp_path.as_posix()
    assert [found[:2] for found in first] == [(f"{folder}/k.cl", 2), (f"{folder}/part.h", 3)]
    assert "look here" in first[0][2]
    assert sorted(warnings_of("default", *build, times=2, defines={"A": 1})) == first
    assert warnings_of("always", *build, options="-w") == []


def test_a_warning_about_a_string_quotes_the_line(context):
    needs(logs_warnings(), "warnings in the log of a good build")
    source = f"kernel void k{time.time_ns()}(global int *x) {{\n    *x == 1;\n}}"
    for build in (cl.Program, cl.Program.compile):
        ((file, line, text),) = warnings_of("always", build, context, source)
        assert (file, line, text.endswith("\n  *x == 1;")) == ("<source>", 2, True)


@pytest.mark.any_driver
def test_a_drivers_chatter_is_no_warning():
    log = """\
(): Warning: Function k is a kernel, so overriding noinline attribute.
warning: /usr/share/driver/builtins.h:1:1: something of its own
warning: <source>:1:1: AVX vector argument of type 'float16' changes the ABI
<source>:1:1: warning: OpenCL extension 'x' unknown or does not require pragma - ignoring
<source>:40:1: warning: about code that follows the user's
<kernel>:3:1: warning: real
two
2 warnings generated."""
    assert warnings_of("always", warn_of, log, Source("one\ntwo")) == [
        ("<source>", 2, "real\n  two")
    ]


def test_work_group_info_prints_its_figures(kernels):
    info = kernels["spin"].work_group_info()
    for name in ("size", "local_mem_size", "private_mem_size"):
        assert f" {name}={getattr(info, name)}" in repr(info)


CELLS = [
    "import cffi_cl as cl; queue = cl.Queue()\n"
    "source = r'kernel void say(int n) { printf(\"says %d\\n\", n); }'\n"
    "say = cl.Program(queue.context, source)['say']; say(queue, 1, global_size=1)",
    "say(queue, 2, global_size=1); queue.finish()",
    "say(queue, 3, global_size=2)",
    "import ctypes, os; libc = ctypes.CDLL('ucrtbase' if os.name == 'nt' else None)\n"
    "libc.puts(b'as a driver that does not flush');",
    "best = cl.tune(cl.Program(queue.context, 'kernel void k(int n) {}')['k'], queue, 1, "
    "global_size=1, cache=False)",
]


@pytest.mark.parametrize("is_forwarded", [True, False])
def test_printf_appears_in_the_cell_that_launched_it(tmp_path, is_forwarded):
    needs_tool(importlib.util.find_spec("ipykernel"), "ipykernel")
    code = f"""
        import json, subprocess
        from jupyter_client.manager import start_new_kernel

        option = "--IPKernelApp.capture_fd_output={is_forwarded}"
        manager, client = start_new_kernel(extra_arguments=[option], stdout=subprocess.DEVNULL)
        try:
            shown = []
            for cell in {CELLS!r}:
                seen = []
                client.execute_interactive(cell, output_hook=seen.append, timeout=50)
                parts = [message["content"] for message in seen]
                shown.append("".join(p["text"] for p in parts if p.get("name") == "stdout"))
            print(json.dumps(shown))
        finally:
            manager.shutdown_kernel(now=True)"""
    # ipykernel forwards nothing under pytest, and the other variable also unbuffers C.
    variables = {"PYTEST_CURRENT_TEST": None, "PYTHONUNBUFFERED": None, "IPYTHONDIR": tmp_path}
    *printed, progress = json.loads(script(code, **variables).stdout)
    assert [text.splitlines() for text in printed] == [
        ["says 1"],
        ["says 2"],
        ["says 3", "says 3"],
        ["as a driver that does not flush"],
    ]
    assert "tuning k: 0 of" in progress
