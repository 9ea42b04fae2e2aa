"""Loads floor.c, where there is a C compiler."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cffi

_PROTOTYPES = """
int launches(void *, void *, void *, void *, size_t, long);
int transfers(void *, void *, void *, void *, size_t, long);
"""


@functools.cache
def load() -> Any:
    if not shutil.which("cc"):
        return None
    ffi = cffi.FFI()
    ffi.cdef(_PROTOTYPES)
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/floor.so"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        return ffi.dlopen(library)
