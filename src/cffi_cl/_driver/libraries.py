"""Finds and opens the libraries that export the `cl*` functions."""

import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from cffi_cl._driver import quirks
from cffi_cl._driver.folders import is_private, user_cache
from cffi_cl._generated.cdefs import ffi

# Intel's library looks for these in the current directory, unless they are loaded already.
_SYSTEM_LIBRARIES = "libz.so.1 libm.so.6 libdl.so.2 librt.so.1 libgcc_s.so.1 libpthread.so.0"

_DRIVERS = {
    "linux": """\
  any x86-64 CPU:  pip install "intel-opencl-rt" "intel-cmplr-lib-rt"
                   (this package's [cpu] extra; under Intel's licence)
  Debian, Ubuntu:  apt install pocl-opencl-icd
  Fedora:          dnf install pocl
  conda:           conda install -c conda-forge pocl
  a GPU:           its vendor's driver, and a loader such as ocl-icd-libopencl1""",
    "win32": """\
  any x86-64 CPU:  pip install "intel-opencl-rt" "intel-cmplr-lib-rt"
                   (this package's [cpu] extra; under Intel's licence)
  a GPU:           the graphics driver from its vendor's site, which includes OpenCL.dll""",
    "darwin": """\
  a GPU:           none is needed, as macOS has its own; a virtual machine may have no device
  the CPU:         conda install -c conda-forge pocl
                   export CFFI_CL_LIBRARY="$CONDA_PREFIX/lib/libOpenCL.dylib\"""",
}

# cffi closes a library with its last reference, which no driver survives.
_opened: list[Any] = []


class Attempt:
    """One library that was looked for, and what came of it."""

    def __init__(self, role: str, path: str, outcome: str = "") -> None:
        self.role = role
        self.path = path
        self.outcome = outcome
        self.library: Any = None

    def __str__(self) -> str:
        return f"{self.role} ({self.path}): {self.outcome}"


def install_advice() -> str:
    drivers = _DRIVERS.get(sys.platform, _DRIVERS["linux"])
    return f"Install a driver:\n{drivers}\nor set CFFI_CL_LIBRARY to the path of an OpenCL library."


def open_libraries() -> list[Attempt]:
    if sys.platform == "linux":
        for name in _SYSTEM_LIBRARIES.split():
            with contextlib.suppress(OSError):
                _opened.append(ffi.dlopen(name))
    attempts = list(_candidates())
    for attempt in attempts:
        if not attempt.outcome:
            try:
                attempt.library = ffi.dlopen(_usable(attempt.path))
                _opened.append(attempt.library)
            except OSError as error:
                attempt.outcome = str(error).removeprefix(f"cannot load library '{attempt.path}': ")
    return attempts


def _candidates() -> Iterator[Attempt]:
    if os.environ.get("CFFI_CL_CHECK") == "simulate":
        from cffi_cl._driver.check_mode import start_simulator  # Most programs never need it.

        yield Attempt("the simulator", start_simulator())
        return
    if override := os.environ.get("CFFI_CL_LIBRARY"):
        yield Attempt("CFFI_CL_LIBRARY", override)
        return
    yield Attempt("the system's loader", system_loader(sys.platform))
    path = _pip_driver()
    yield Attempt("the [cpu] extra", path or quirks.CPU_EXTRA[0], "" if path else "not installed")


def system_loader(system: str) -> str:
    if system == "win32":
        # A bare name would be looked for in the current directory too.
        return os.environ.get("SYSTEMROOT", r"C:\Windows") + r"\System32\OpenCL.dll"
    if system == "darwin":
        return "/System/Library/Frameworks/OpenCL.framework/OpenCL"
    return "libOpenCL.so.1"


def _pip_driver() -> str | None:
    # The current directory is no place to load a library from.
    folders = [folder for folder in sys.path if os.path.isdir(folder) and folder != os.getcwd()]
    package, libraries = quirks.CPU_EXTRA
    prefix = package.replace("-", "_")
    if not any(name.startswith(prefix) for folder in folders for name in _listing(folder)):
        return None
    import importlib.metadata  # Slower to import than all of this package.

    for distribution in importlib.metadata.distributions(name=package, path=folders):
        for file in distribution.files or ():
            if file.name in libraries:
                return os.path.realpath(str(file.locate()))
    return None


def _usable(path: str) -> str:
    """A library under a path that it can work from, made of hard links if need be.

    The driver finds its other files by its own path. On Linux it reads that from /proc/self/maps,
    only up to the first space, and would load libraries from whatever folder is left.
    """
    quirk, fault, flaw = (
        (quirks.NON_ASCII_PATH, r"[^\0-\x7f]", "that is not ASCII")
        if sys.platform == "win32"
        else (quirks.SPACE_IN_PATH, " ", "with a space")
    )
    real = os.path.realpath(path)
    folder, name = os.path.split(real)
    if not re.search(fault, real) or quirk not in quirks.of_library(real):
        return path
    if not re.search(fault, short := _short_name(folder)):
        return os.path.join(short, name)
    home = os.path.join(os.path.realpath(user_cache()), "drivers")
    status = os.stat(real)
    links = os.path.join(home, f"{status.st_ino}-{status.st_mtime_ns}")
    with contextlib.suppress(OSError):
        if not re.search(fault, home):
            os.makedirs(home, 0o700, exist_ok=True)
            os.makedirs(links, exist_ok=True)
            for entry in os.scandir(folder):
                with contextlib.suppress(FileExistsError):
                    if entry.is_file():
                        os.link(os.path.realpath(entry), os.path.join(links, entry.name))
            if is_private(home):
                return os.path.join(links, name)
    raise OSError(
        f"this driver does not work from a path {flaw}, and no other name could be made for it, "
        f"such as a link in {home}. Install it under another path."
    )


def _short_name(folder: str) -> str:
    """Such as C:/Users/JOS~1, on a volume of Windows that keeps those."""
    short = ctypes.create_unicode_buffer(1 << 15)
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").GetShortPathNameW(folder, short, len(short))
    return short.value or folder


def _listing(folder: str) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else []
