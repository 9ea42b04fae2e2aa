"""The drivers that an ICD loader is told to load."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import sys
from typing import NamedTuple

SYSTEM_FOLDER = "/etc/OpenCL/vendors"
VARIABLES = ("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "OCL_ICD_FILENAMES")
_WINDOWS_KEY = r"SOFTWARE\Khronos\OpenCL\Vendors"


class Entry(NamedTuple):
    origin: str
    library: str
    is_file: bool = False
    problem: str = ""


def _chosen() -> str:
    # conda's loader, which a conda Python finds first, looks inside its own environment.
    own = os.path.join(sys.prefix, "etc/OpenCL/vendors")
    usual = own if os.path.exists(os.path.join(sys.prefix, "lib/libOpenCL.so.1")) else SYSTEM_FOLDER
    return os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH") or usual


def folder() -> str | None:
    """None where a variable names one file in place of a folder."""
    chosen = _chosen()
    is_one_file = chosen.endswith(".icd") or ".so" in os.path.basename(chosen)
    return None if is_one_file and not os.path.isdir(chosen) else chosen


def place() -> str:
    return {"win32": "the registry", "darwin": "the system"}.get(sys.platform) or _chosen()


def hiding_variable() -> str | None:
    """A variable that leads the loader to no driver, though the system has some."""
    if entries() or not _files_in(SYSTEM_FOLDER):
        return None
    return next(filter(os.environ.get, VARIABLES[:2]), None)


def entries() -> list[Entry]:
    listed = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    found = [Entry("OCL_ICD_FILENAMES", library) for library in listed if library]
    if sys.platform == "win32":
        import winreg

        with contextlib.suppress(OSError):  # Which also ends the list.
            key = winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _WINDOWS_KEY)
            for index in itertools.count():
                found.append(Entry(_WINDOWS_KEY, winreg.EnumValue(key, index)[0]))
        return found
    chosen = _chosen()
    if folder():
        return found + [_read(path) for path in _files_in(chosen)]
    if chosen.endswith(".icd"):
        return [*found, _read(os.path.join(SYSTEM_FOLDER * (os.sep not in chosen), chosen))]
    return [*found, Entry("OCL_ICD_VENDORS", chosen)]


def libraries() -> list[str]:
    """Those that a loader in this process may load. PyOpenCL's own has a folder of its own."""
    folders = [
        os.path.join(path, ".libs") for path in getattr(sys.modules.get("pyopencl"), "__path__", ())
    ]
    return [e.library for e in (*entries(), *(_read(p) for f in folders for p in _files_in(f)))]


def _files_in(path: str) -> list[str]:
    """conda links the system's folder into its own."""
    return sorted(glob.glob(os.path.join(glob.escape(path), "*.icd"))) + sorted(
        glob.glob(os.path.join(glob.escape(path), "ocl-icd-system", "*.icd"))
    )


def _read(path: str) -> Entry:
    try:
        with open(path, "rb") as file:
            line = os.fsdecode(file.readline(4096)).removesuffix("\n")
    except OSError as error:
        return Entry(path, "?", True, error.strerror or "it cannot be read")
    library = line.strip().removeprefix("\ufeff")
    if not library or library != line or "\0" in line:
        return Entry(path, library, True, f"it must hold a library's name alone, not {line!r:.80}")
    return Entry(path, library, True)
