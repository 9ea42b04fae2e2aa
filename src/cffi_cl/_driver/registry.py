"""The drivers that an ICD loader is told to load."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

SYSTEM_FOLDER = "/etc/OpenCL/vendors"
VARIABLES = ("OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "OCL_ICD_FILENAMES")
_WINDOWS_KEY = r"SOFTWARE\Khronos\OpenCL\Vendors"
# Graphics drivers register with their device: a display adapter, or a software component.
_WINDOWS_DEVICES = [
    rf"SYSTEM\CurrentControlSet\Control\Class\{{{guid}}}"
    for guid in ("4d36e968-e325-11ce-bfc1-08002be10318", "5c4c3332-344d-483c-8739-259e934c9cc8")
]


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
        return [*found, *_in_windows_registry()]
    if sys.platform == "darwin":  # Its framework is no ICD loader.
        return found
    chosen = _chosen()
    if folder():
        return found + [_read(path) for path in _files_in(chosen)]
    if chosen.endswith(".icd"):
        return [*found, _read(os.path.join(SYSTEM_FOLDER * (os.sep not in chosen), chosen))]
    return [*found, Entry("OCL_ICD_VENDORS", chosen)]


if sys.platform == "win32":
    import winreg

    def _in_windows_registry() -> Iterator[Entry]:
        for library, is_off, _ in _listed(winreg.EnumValue, _WINDOWS_KEY):
            problem = "its value is not 0, which turns it off" if is_off else ""
            yield Entry(rf"HKLM\{_WINDOWS_KEY}", library, problem=problem)
        for key in (rf"{k}\{n}" for k in _WINDOWS_DEVICES for n in _listed(winreg.EnumKey, k)):
            for name, value, _ in _listed(winreg.EnumValue, key):
                if name == "OpenCLDriverName":
                    paths = value if isinstance(value, list) else [value]
                    yield from (Entry(rf"HKLM\{key}", str(path)) for path in paths)

    def _listed(item: Callable[[Any, int], Any], path: str) -> Iterator[Any]:
        # An OSError also ends the list.
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            yield from (item(key, index) for index in itertools.count())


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
