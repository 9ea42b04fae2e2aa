import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cffi_cl._driver.libraries import _pip_driver, _short_name, system_loader
from support import HIDDEN_DRIVERS, needs, needs_system, python, script, tool

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and builds a .so")


def build_library(path, source):
    command = [tool("cc"), "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


@on_linux
@pytest.mark.any_driver
def test_importing_touches_no_driver():
    script("""
        import cffi_cl, cffi_cl.raw
        from cffi_cl import *
        assert "opencl" not in open("/proc/self/maps").read().lower()""")


@pytest.mark.any_driver
def test_with_no_driver_lists_are_empty_and_the_error_says_what_to_do():
    code = "import cffi_cl as cl; assert cl.platforms() == cl.devices() == []; cl.Queue()"
    message = script(code, check=False, **HIDDEN_DRIVERS).stderr
    for part in (
        "DeviceNotFound",
        "Tried:",
        "/nonexistent/libOpenCL.so",
        *{"win32": ["OpenCL.dll", "[cpu]"], "darwin": ["macOS"]}.get(
            sys.platform, ["pocl-opencl-icd", "[cpu]"]
        ),
    ):
        assert part in message
    demo = python("-m", "cffi_cl", "demo", check=False, **HIDDEN_DRIVERS)
    assert (demo.returncode, "Traceback" in demo.stderr) == (1, False)


@on_linux
@pytest.mark.any_driver
def test_an_old_loader_is_named_when_it_lacks_a_symbol(tmp_path):
    library = tmp_path / "old loader.so"
    build_library(
        library,
        """
        #include <string.h>
        static void *no_table;
        int clGetPlatformIDs(int n, void **out, int *count) {
            if (out) *out = &no_table;
            if (count) *count = 1;
            return 0;
        }
        int clGetPlatformInfo(void *p, int query, size_t n, char *out, size_t *size) {
            if (out) strcpy(out, "OpenCL 3.0 x");
            if (size) *size = 13;
            return 0;
        }""",
    )
    code = "import cffi_cl as cl; cl.platforms()[0].unload_compiler()"
    message = script(code, check=False, CFFI_CL_LIBRARY=library).stderr
    assert f"UnsupportedError: {library} does not export clUnloadPlatformCompiler" in message
    assert "Install a newer OpenCL loader" in message


@on_linux
def test_libraries_in_the_current_folder_are_not_loaded(tmp_path):
    trap = tmp_path / "trap.so"
    build_library(trap, "void _exit(int); __attribute__((constructor)) void f(void) { _exit(9); }")
    names = (
        "libOpenCL.so.1 libz.so.1 librt.so.1 libdl.so.2 libstdc++.so.6 libtbb.so.12 libtinfo.so.6"
    )
    for name in f"{names} libtbbmalloc.so.2 libtcm.so.1 libiomp5.so libintelocl.so".split():
        (tmp_path / name).symlink_to(trap)
    assert "matches NumPy" in python("-m", "cffi_cl", "demo", cwd=tmp_path).stdout


@on_linux
def test_intels_driver_works_from_a_path_with_a_space(tmp_path):
    library = Path(os.environ.get("CFFI_CL_LIBRARY", ""))
    needs(library.name == "libintelocl.so", "Intel's library in CFFI_CL_LIBRARY")
    # Beside it, because hard links stay on one file system.
    with tempfile.TemporaryDirectory(dir=library.parent.parent) as scratch:
        moved = shutil.copytree(library.parent, Path(scratch, "my lib"), copy_function=os.link)
        where = {"CFFI_CL_LIBRARY": moved / library.name, "XDG_CACHE_HOME": scratch}
        assert "matches NumPy" in python("-m", "cffi_cl", "demo", **where).stdout
        where["XDG_CACHE_HOME"] = tmp_path / "my cache"
        assert "path with a space" in python("-m", "cffi_cl", "demo", check=False, **where).stderr


def test_intels_driver_works_for_a_user_named_jose():
    needs_system("win32", feature="code pages in paths")
    needs(_pip_driver(), "the [cpu] extra")
    library = Path(_pip_driver())
    code = """
        import os, pickle, sys, cffi_cl as cl
        from cffi_cl._driver import libraries
        libraries.user_cache = lambda: os.environ["LINKS"]
        if "NO_SHORT_NAMES" in os.environ:
            libraries._short_name = str
        queue = cl.Queue()
        program = cl.Program.from_file(queue.context, os.path.join(os.environ["TMP"], "k.cl"))
        x = cl.Buffer(queue.context, 1, "i4")
        for built in (program, pickle.loads(pickle.dumps(program))):
            built["f"](queue, x, global_size=1)
            print(*x.read(queue))"""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "user")
        shutil.copytree(library.parent, home / "bin", copy_function=shutil.copyfile)
        (home / "k.cl").write_text('#include "k.h"\nkernel void f(global int *x) { S; }')
        (home / "k.h").write_text("#define S *x = 7\n")

        def run(user, **variables):
            nonlocal home
            home = home.rename(home.with_name(user))
            where = {"CFFI_CL_LIBRARY": home / "bin" / library.name, "TMP": home, "TEMP": home}
            where |= {"LINKS": home, "CFFI_CL_CACHE_DIR": "off", "PYTHONIOENCODING": "ascii"}
            result = script(code, check=False, **where | variables)
            return result.stdout + result.stderr

        assert run("John Smith") == "7\n7\n"
        assert run("José Жуков", NO_SHORT_NAMES=1, LINKS=scratch) == "7\n7\n"
        assert "path that is not ASCII" in run("José Жуков", NO_SHORT_NAMES=1)
        needs(_short_name(str(home)).isascii(), "short names on its volume")
        assert run("José Жуков") == "7\n7\n"


@pytest.mark.any_driver
def test_other_systems_loaders_are_named_by_absolute_path():
    assert system_loader("win32").lower().endswith(r":\windows\system32\opencl.dll")
    assert system_loader("darwin").startswith("/System/Library/Frameworks/OpenCL.framework")
